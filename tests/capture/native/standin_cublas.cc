// Stands in for cuBLASLt 13.1: its range and its log line for a product, each only if the environment asks for it.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>

static void (*logger)(int, const char*, const char*);

extern "C" int cublasLtLoggerSetCallback(decltype(logger) callback) {
  logger = callback;
  return 0;
}

// With no message, the call is one that fails before it logs.
extern "C" void standin_product(const char* function, const char* message, void (*launch)()) {
  static nvtxDomainHandle_t domain = std::getenv("CUBLASLT_NVTX_LEVEL") ? nvtxDomainCreateA("cuBLAS") : nullptr;
  nvtxEventAttributes_t range{NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  if (domain) {
    range.message.registered = nvtxDomainRegisterStringA(domain, function);
    nvtxDomainRangePushEx(domain, &range);
  }
  if (message && std::getenv("CUBLASLT_LOG_MASK")) {
    if (logger) logger(2, function, message);
    if (!std::getenv("CUBLASLT_LOG_FILE")) std::puts(message);
  }
  launch();
  if (domain) nvtxDomainRangePop(domain);
}
