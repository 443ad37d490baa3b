#include "vulkan/display_clock.h"

#include <algorithm>
#include <cmath>

#include "os/os.h"
#include "vulkan/device.h"

namespace lanescope::vulkan {
namespace {

constexpr int kFirstProbes = 8;

// Unsigned, since the driver's times may be anything.
int64_t shifted(int64_t ns, uint64_t by) { return static_cast<int64_t>(static_cast<uint64_t>(ns) + by); }

}  // namespace

std::optional<int64_t> DisplayClock::steady_ns(uint64_t time, VkTimeDomainEXT domain, uint64_t domain_id) {
  // The host's own domains count in ticks on Windows, and a driver need not be able to calibrate them.
  if (domain != VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT && domain != VK_TIME_DOMAIN_SWAPCHAIN_LOCAL_EXT) return {};
  is_started_ &= domain == domain_ && domain_id == domain_id_;
  domain_ = domain;
  domain_id_ = domain_id;
  if (!is_started_ && !start()) return {};
  if (time > latest_.time && !advance()) return {};
  if (time >= latest_.time) return shifted(latest_.steady_ns, time - latest_.time);
  if (time <= earlier_.time) return shifted(earlier_.steady_ns, time - earlier_.time);
  double share = static_cast<double>(time - earlier_.time) / (latest_.time - earlier_.time);
  return earlier_.steady_ns + std::llround(share * (latest_.steady_ns - earlier_.steady_ns));
}

std::optional<DisplayClock::Probe> DisplayClock::probe() const {
  VkSwapchainCalibratedTimestampInfoEXT which{VK_STRUCTURE_TYPE_SWAPCHAIN_CALIBRATED_TIMESTAMP_INFO_EXT, nullptr, swap_chain_, kShownStage, domain_id_};
  VkCalibratedTimestampInfoEXT info{VK_STRUCTURE_TYPE_CALIBRATED_TIMESTAMP_INFO_EXT, &which, domain_};
  uint64_t time = 0, deviation;
  int64_t before_ns = os::steady_ns();
  if (device_.next.GetCalibratedTimestampsKHR(device_.handle, 1, &info, &time, &deviation) != VK_SUCCESS || !time) return {};
  return Probe{time, before_ns, os::steady_ns()};
}

bool DisplayClock::start() {
  int64_t least_ns = INT64_MAX;
  for (int count = 0; count < kFirstProbes; count++) {
    std::optional<Probe> found = probe();
    if (!found) return false;
    if (int64_t width_ns = found->after_ns - found->before_ns; width_ns < least_ns) {
      least_ns = width_ns;
      earlier_ = latest_ = {found->time, found->before_ns + width_ns / 2};
    }
  }
  return is_started_ = true;
}

// The offset moves only as far as a probe proves it wrong, so a slow probe does no harm.
bool DisplayClock::advance() {
  std::optional<Probe> found = probe();
  if (!found) return false;
  int64_t expected_ns = shifted(latest_.steady_ns, found->time - latest_.time);
  earlier_ = latest_;
  latest_ = {found->time, std::clamp(expected_ns, found->before_ns, found->after_ns)};
  return true;
}

}  // namespace lanescope::vulkan
