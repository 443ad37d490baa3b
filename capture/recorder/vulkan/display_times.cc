#include "vulkan/display_times.h"

#include <algorithm>

#include "core/control.h"
#include "vulkan/device.h"
#include "vulkan/output.h"

namespace lanescope::vulkan {
namespace {

constexpr uint32_t kResultSlots = 256;
// So many results are not just late.
constexpr size_t kOverdueResults = kResultSlots / 2;
// A display may announce a refresh just before it begins.
constexpr int64_t kMaxDisplayLead = 20 * os::kMillisecond;

bool shows_every_image(VkPresentModeKHR mode) { return mode == VK_PRESENT_MODE_FIFO_KHR || mode == VK_PRESENT_MODE_FIFO_RELAXED_KHR; }

}  // namespace

DisplayTimes::DisplayTimes(const Device& device, VkSwapchainKHR swap_chain, bool is_own)
    : device_(device), swap_chain_(swap_chain), is_own_(is_own), clock_(device, swap_chain) {
  if (is_own) is_in_step_ = device.next.SetSwapchainPresentTimingQueueSizeEXT(device.handle, swap_chain, kResultSlots) == VK_SUCCESS;
}

std::optional<VkPresentTimingInfoEXT> DisplayTimes::request() {
  std::lock_guard lock(mutex_);
  if (!domain_id_) find_domain();
  // A present with no slot for its result would fail.
  if (!domain_id_ || !is_in_step_ || pending_.size() >= kResultSlots) return {};
  return VkPresentTimingInfoEXT{VK_STRUCTURE_TYPE_PRESENT_TIMING_INFO_EXT, nullptr, 0, 0, *domain_id_, kShownStage, 0};
}

// Every driver has the domain that is local to a stage.
void DisplayTimes::find_domain() {
  constexpr uint32_t kMaxDomains = 16;
  VkTimeDomainEXT domains[kMaxDomains]{};
  uint64_t ids[kMaxDomains];
  VkSwapchainTimeDomainPropertiesEXT found{VK_STRUCTURE_TYPE_SWAPCHAIN_TIME_DOMAIN_PROPERTIES_EXT};
  if (device_.next.GetSwapchainTimeDomainPropertiesEXT(device_.handle, swap_chain_, &found, nullptr) < VK_SUCCESS || !found.timeDomainCount) return;
  found = {found.sType, nullptr, std::min(found.timeDomainCount, kMaxDomains), domains, ids};
  if (device_.next.GetSwapchainTimeDomainPropertiesEXT(device_.handle, swap_chain_, &found, &domains_counter_) < VK_SUCCESS) return;
  for (uint32_t i = 0; i < std::min(found.timeDomainCount, kMaxDomains) && !domain_id_; i++)
    if (domains[i] == VK_TIME_DOMAIN_PRESENT_STAGE_LOCAL_EXT) domain_id_ = ids[i];
}

void DisplayTimes::begin(const Present& present) {
  std::lock_guard lock(mutex_);
  bool is_followed = present.stages && is_in_step_;
  if (is_followed) pending_.push_back({present, os::steady_ns(), skipped_last_});
  skipped_last_ = !is_followed;
  if (!present.is_recorded || (is_followed && present.stages & kShownStage)) return;
  count_untimed(is_own_ ? Untimed::PresentWithoutResult : Untimed::PresentTimedByProgram);
}

void DisplayTimes::end(VkResult result) {
  {
    std::lock_guard lock(mutex_);
    if (result < VK_SUCCESS) {
      if (!skipped_last_ && !pending_.empty()) pending_.pop_back();
      // After any other failure, it is not known whether the present will have a result.
      is_in_step_ &= skipped_last_ || result == VK_ERROR_PRESENT_TIMING_QUEUE_FULL_EXT;
      skipped_last_ = true;
    }
    if (!knows_refresh_ && !pending_.empty()) read_refresh();
  }
  if (is_own_) fetch();
}

void DisplayTimes::read_refresh() {
  VkSwapchainTimingPropertiesEXT found{VK_STRUCTURE_TYPE_SWAPCHAIN_TIMING_PROPERTIES_EXT};
  knows_refresh_ = device_.next.GetSwapchainTimingPropertiesEXT(device_.handle, swap_chain_, &found, &refresh_counter_) == VK_SUCCESS;
  fixed_refresh_ns_ = knows_refresh_ && found.refreshInterval == found.refreshDuration ? found.refreshDuration : 0;
}

// One call has room for all, since Mesa discards the results that do not fit.
void DisplayTimes::fetch() {
  const uint32_t room = pending_.size();
  if (!room) return;
  std::vector<VkPresentStageTimeEXT> stages(room);
  std::vector<VkPastPresentationTimingEXT> timings(room);
  for (uint32_t i = 0; i < room; i++) timings[i] = {VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_EXT, nullptr, 0, 0, 1, &stages[i]};
  VkPastPresentationTimingInfoEXT info{VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_INFO_EXT, nullptr, 0, swap_chain_};
  VkPastPresentationTimingPropertiesEXT results{VK_STRUCTURE_TYPE_PAST_PRESENTATION_TIMING_PROPERTIES_EXT, nullptr, 0, 0, room, timings.data()};
  if (device_.next.GetPastPresentationTimingEXT(device_.handle, &info, &results) < VK_SUCCESS) return;
  results.presentationTimingCount = std::min(results.presentationTimingCount, room);
  for (VkPastPresentationTimingEXT& timing : timings) timing.presentStageCount = std::min(timing.presentStageCount, 1u);
  read(results, info.flags);
}

void DisplayTimes::read(const VkPastPresentationTimingPropertiesEXT& results, VkFlags flags) {
  std::lock_guard lock(mutex_);
  if (results.timeDomainsCounter != domains_counter_) domain_id_.reset();
  knows_refresh_ &= results.timingPropertiesCounter == refresh_counter_;
  bool is_ordered = !(flags & VK_PAST_PRESENTATION_TIMING_ALLOW_OUT_OF_ORDER_RESULTS_BIT_EXT);
  auto from = pending_.begin();
  for (uint32_t i = 0; i < results.presentationTimingCount; i++) {
    const VkPastPresentationTimingEXT& result = results.pPresentationTimings[i];
    auto found = std::find_if(is_ordered ? from : pending_.begin(), pending_.end(),
                              [&](const Pending& it) { return it.state == State::Waiting && (!result.presentId || it.id == result.presentId); });
    if (found == pending_.end()) continue;
    // It could belong to any of them.
    if (!result.presentId && !is_ordered) return give_up();
    // The results that it has passed are lost.
    for (; is_ordered && from != found; from++)
      if (from->state == State::Waiting) complete(*from, {});
    from = found + 1;
    if (result.reportComplete) complete(*found, result);
  }
  write_completed();
}

void DisplayTimes::note_possible_loss() {
  std::lock_guard lock(mutex_);
  if (std::any_of(pending_.begin(), pending_.end(), [](const Pending& it) { return !it.id; })) give_up();
}

void DisplayTimes::give_up() {
  count_untimed(Untimed::PresentTimedByProgram, pending_.size());
  pending_.clear();
  is_in_step_ = false;
}

void DisplayTimes::complete(Pending& present, const VkPastPresentationTimingEXT& result) {
  present.state = State::Unknown;
  if (!present.is_recorded || !(present.stages & kShownStage)) return;
  auto* last = result.pPresentStages + result.presentStageCount;
  auto* shown = std::find_if(result.pPresentStages, last, [](const VkPresentStageTimeEXT& it) { return it.stage == kShownStage; });
  if (shown != last && !shown->time && !shows_every_image(present.mode)) {
    present.state = State::Dropped;
    return;
  }
  if (shown == last || !shown->time) return count_untimed(Untimed::PresentWithoutResult);
  std::optional<int64_t> shown_ns = clock_.steady_ns(shown->time, result.timeDomain, result.timeDomainId);
  if (!shown_ns || *shown_ns < present.began_ns || *shown_ns > os::steady_ns() + kMaxDisplayLead) return count_untimed(Untimed::PresentBadTime);
  present.state = State::Shown;
  present.shown_ns = *shown_ns;
}

// An image's row waits for the next one that is shown, which ends it.
void DisplayTimes::write_completed() {
  for (; !pending_.empty() && pending_.front().state != State::Waiting; pending_.pop_front()) {
    const Pending& present = pending_.front();
    if (present.follows_gap || present.state == State::Unknown) write_on_screen(0);
    if (present.state == State::Dropped) write(present, 0);
    if (present.state != State::Shown) continue;
    write_on_screen(present.shown_ns);
    on_screen_ = present;
  }
}

void DisplayTimes::write_on_screen(int64_t until_ns) {
  if (on_screen_) write(*on_screen_, until_ns >= on_screen_->shown_ns ? until_ns : 0);
  on_screen_.reset();
}

void DisplayTimes::write(const Pending& present, int64_t until_ns) const {
  Row row = make_row(Type::Display, -present.shown_ns, -until_ns);
  row.where = present.lane;
  row.correlation = present.call;
  set_wide(row, 0, knows_refresh_ ? fixed_refresh_ns_ : 0);
  row.detail[2] = present.mode;
  if (!is_stopped()) write_row(&Spool::cpu, row);
}

void DisplayTimes::finish() {
  if (is_own_) fetch();
  std::lock_guard lock(mutex_);
  write_on_screen(0);
  if (pending_.size() >= kOverdueResults) count_untimed(Untimed::PresentWithoutResult, pending_.size());
}

}  // namespace lanescope::vulkan
