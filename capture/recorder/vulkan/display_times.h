// When a swap chain's images reached the screen, from VK_EXT_present_timing.
#pragma once

#include <deque>
#include <mutex>

#include "core/row.h"
#include "vulkan/display_clock.h"

namespace lanescope::vulkan {

// `read` and `note_possible_loss` may be called at any time. The rest needs the swap chain to itself, as a present or its destruction has it.
class DisplayTimes {
 public:
  struct Present {
    bool is_recorded;  // outside a pause
    uint32_t call, lane;
    VkPresentModeKHR mode;
    VkFlags stages;  // that the driver is asked to time
    uint64_t id;  // the program's, or 0
  };

  // Without `is_own`, the program asks for the times and fetches them.
  DisplayTimes(const Device& device, VkSwapchainKHR swap_chain, bool is_own);

  // What to ask of the next present, if anything.
  std::optional<VkPresentTimingInfoEXT> request();
  // Call these before and after each present.
  void begin(const Present& present);
  void end(VkResult result);
  // Notes the results of a call of vkGetPastPresentationTimingEXT.
  void read(const VkPastPresentationTimingPropertiesEXT& results, VkFlags flags);
  // Mesa discards the results that such a call has no room for.
  void note_possible_loss();
  // Writes what is known of the last presents.
  void finish();

 private:
  enum class State { Waiting, Shown, Dropped, Unknown };

  struct Pending : Present {
    int64_t began_ns;
    bool follows_gap;  // the present before it is not timed
    State state = State::Waiting;
    int64_t shown_ns = 0;
  };

  void fetch();
  void find_domain();
  void read_refresh();
  void complete(Pending& present, const VkPastPresentationTimingEXT& result);
  void give_up();
  void write_completed();
  void write_on_screen(int64_t until_ns);
  void write(const Pending& present, int64_t until_ns) const;

  const Device& device_;
  const VkSwapchainKHR swap_chain_;
  const bool is_own_;

  std::mutex mutex_;  // for the rest
  DisplayClock clock_;
  std::deque<Pending> pending_;  // each has a slot in the driver's queue, or follows one that has
  std::optional<Pending> on_screen_;
  bool is_in_step_ = true;  // each result can be matched with its present
  bool skipped_last_ = false;
  uint64_t domains_counter_ = 0, refresh_counter_ = 0;
  std::optional<uint64_t> domain_id_;  // of the layer's requests
  bool knows_refresh_ = false;
  uint64_t fixed_refresh_ns_ = 0;  // 0 if the rate is variable or unknown
};

}  // namespace lanescope::vulkan
