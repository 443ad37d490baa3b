// Follows graph captures and contexts, also while CUPTI is away. Asking a context whether it is idle spoils any capture
// in it, and crashes if it has been destroyed.
//
// Programs reach the driver through pointers that they have looked up. Those of these few calls are made to lead here.
#pragma once

#include <vector>

#include "cupti_library.h"

namespace lanescope::delicate {

// Catches the calls that are looked up from now on. False if the driver does not allow that.
bool follow_lookups();
// Also catches those that were looked up before, if they are kept in static variables. This reads all of those.
void follow_old_pointers();
// Until then, and for pointers that are kept elsewhere, CUPTI tells of the calls.
void subscribe(CUpti_SubscriberHandle subscriber);
void note(uint32_t driver_call, const CUpti_CallbackData& call);

// While one lives, no capture begins and no context comes or goes. It is false if such a call is under way.
class Ban {
 public:
  Ban();
  ~Ban();
  explicit operator bool() const { return holds_; }

 private:
  bool holds_;
};

// Ask these under a ban.
bool may_be_capturing();
// Those that are not primary.
std::vector<CUcontext> created_contexts();
uint32_t destructions();

}  // namespace lanescope::delicate
