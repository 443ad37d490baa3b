// A profiler inside the target, linked to CUPTI as PyTorch's is.
#include <cupti_callbacks.h>

extern "C" int start_profiler() {
  CUpti_SubscriberHandle subscriber;
  return cuptiSubscribe(&subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
}
