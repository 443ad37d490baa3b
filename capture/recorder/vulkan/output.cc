#include "vulkan/output.h"

namespace lanescope::vulkan {
namespace {

constexpr uint32_t kUntimedReasons = static_cast<uint32_t>(Untimed::PresentUnderOldValidation) + 1;

std::atomic<uint32_t> lane_count;
std::atomic<uint64_t> untimed_counts[kUntimedReasons];

}  // namespace

uint32_t new_lane_number() { return ++lane_count; }

void count_untimed(Untimed why, uint64_t count) { untimed_counts[static_cast<uint32_t>(why)] += count; }

void write_untimed_counts() {
  for (uint32_t why = 0; why < kUntimedReasons; why++) {
    uint64_t count = untimed_counts[why].exchange(0);
    if (!count) continue;
    Row row = make_row(Type::Untimed, os::wall_ns());
    row.where = why;
    set_wide(row, 0, count);
    write_row(&Spool::names, row);
  }
}

}  // namespace lanescope::vulkan
