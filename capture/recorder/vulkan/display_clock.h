// Turns a swap chain's display times into times on the host's steady clock.
#pragma once

#include <optional>

#include "vulkan/api.h"

namespace lanescope::vulkan {

struct Device;

// The stage of a present at which its image counts as shown.
constexpr VkFlags kShownStage = VK_PRESENT_STAGE_IMAGE_FIRST_PIXEL_OUT_BIT_EXT;

// Only one thread at a time may use it.
class DisplayClock {
 public:
  DisplayClock(const Device& device, VkSwapchainKHR swap_chain) : device_(device), swap_chain_(swap_chain) {}

  // For a recent time. Nothing if its domain cannot be read.
  std::optional<int64_t> steady_ns(uint64_t time, VkTimeDomainEXT domain, uint64_t domain_id);

 private:
  struct Point {
    uint64_t time;
    int64_t steady_ns;
  };
  // A reading of the display's clock between two of the host's.
  struct Probe {
    uint64_t time;
    int64_t before_ns, after_ns;
  };

  std::optional<Probe> probe() const;
  bool start();
  bool advance();

  const Device& device_;
  const VkSwapchainKHR swap_chain_;
  VkTimeDomainEXT domain_{};
  uint64_t domain_id_ = 0;
  bool is_started_ = false;
  Point earlier_{}, latest_{};
};

}  // namespace lanescope::vulkan
