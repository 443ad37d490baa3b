#include "nvtx/ranges.h"

#include <algorithm>
#include <cstring>

#include "core/capture_range.h"
#include "core/control.h"
#include "core/spool.h"
#include "nvtx/definitions.h"
#include "nvtx/torch_label.h"
#include "os/os.h"

namespace lanescope::nvtx::ranges {
namespace {

// A range's id: its row's number (0 if it was not recorded), the spool that holds the row, and two flags.
constexpr uint64_t kRowMask = (1ull << 48) - 1, kTriggers = 1ull << 62, kValid = 1ull << 63;
constexpr uint64_t kDeferred = 0;
constexpr int kMaxDepth = kMaxRangeDepth;

uint64_t generation_bits(const Spool& out) { return static_cast<uint64_t>(out.generation & 0xFFF) << 48; }

struct Thread {
  uint32_t id, generation;
  int depth, too_deep;
  struct Open {
    uint64_t id;
    uint32_t domain;
    int level;
    bool is_operator;
  } stack[kMaxDepth];
};
thread_local Thread this_thread;

uint32_t thread_in(Spool& out) {
  Thread& thread = this_thread;
  if (thread.generation != out.generation) {
    thread.generation = out.generation;
    thread.id = os::thread_id();
    out.name_thread(thread.id);
  }
  return thread.id;
}

// Not inlined, so that only events with payloads need the stack space.
__attribute__((noinline)) uint64_t append_with_payloads(Spool& out, Row row, const Text& text, uint32_t domain, const Payloads& payloads) {
  definitions::write_to(out);
  return out.cpu.append(row, text, PackedPayloads(domain, payloads).bytes());
}

uint64_t append(Spool& out, const Row& row, const Text& text, uint32_t domain, const Payloads& payloads) {
  return payloads.empty() ? out.cpu.append(row, text) : append_with_payloads(out, row, text, domain, payloads);
}

// Without `start_ns`, the event starts now.
uint64_t write(Type type, const Label& label, std::string_view given_shapes = {}, int64_t start_ns = 0) {
  Spool* out = is_recording() ? spool() : nullptr;
  if (!out) return 0;
  Row row = make_row(type);
  row.where = thread_in(*out);
  row.detail[0] = label.domain;
  row.detail[1] = label.colour;
  row.detail[2] = label.category;
  if (label.category) definitions::write_to(*out);
  TorchLabel parts = control().torch_ops && label.text ? TorchLabel::parse(label.text) : TorchLabel{label.text ?: ""};
  if (!given_shapes.empty()) parts.shapes = given_shapes;
  row.correlation = parts.sequence;
  Text text(parts.name.data(), parts.name.size()), shapes(parts.shapes.data(), parts.shapes.size());
  row.detail[3] = shapes.size && label.payloads.empty();
  row.start = start_ns ?: os::wall_ns();
  uint64_t number = row.detail[3] ? out->cpu.append(row, text, shapes) : append(*out, row, text, label.domain, label.payloads);
  return number ? number | generation_bits(*out) : 0;
}

int innermost(const Thread& thread, uint32_t domain) {
  int at = thread.depth - 1;
  while (at >= 0 && thread.stack[at].domain != domain) at--;
  return at;
}

// Returns the range's level.
int close(Thread& thread, int at, const Payloads& payloads) {
  Thread::Open closed = thread.stack[at];
  std::copy(thread.stack + at + 1, thread.stack + thread.depth, thread.stack + at);
  thread.depth--;
  end(closed.id, closed.domain, payloads);
  return closed.level;
}

// `begin` gives the range's id.
template <typename Begin>
int open(uint32_t domain, bool is_operator, Begin begin) {
  Thread& thread = this_thread;
  if (thread.depth == kMaxDepth) {
    if (Spool* out = is_recording() ? spool() : nullptr) out->status.dropped(Loss::TooDeep, 1);
    return kMaxDepth + thread.too_deep++;
  }
  int parent = innermost(thread, domain), level = parent < 0 ? 0 : thread.stack[parent].level + 1;
  thread.stack[thread.depth++] = {begin(), domain, level, is_operator};
  return level;
}

}  // namespace

void mark(const Label& label) { write(Type::Mark, label); }

uint64_t start(const Label& label) {
  bool triggers = control().trigger == Trigger::Nvtx && label.text && !std::strcmp(label.text, control().range_name);
  if (triggers) capture_range::enter();
  return write(Type::RangeOpen, label) | kValid | (triggers ? kTriggers : 0);
}

void end(uint64_t id, uint32_t domain, const Payloads& payloads) {
  if (!(id & kValid)) return;
  Spool* out = id & kRowMask && !is_stopped() ? spool() : nullptr;
  if (out && (id & ~(kRowMask | kTriggers | kValid)) == generation_bits(*out))
    append(*out, make_row(Type::RangeClose, os::wall_ns(), id & kRowMask), {}, domain, payloads);
  if (id & kTriggers) capture_range::leave();
}

int push(const Label& label) {
  return open(label.domain, control().torch_ops && TorchLabel::is_operator(label.text), [&] { return start(label); });
}

int push_deferred(uint32_t domain) {
  return open(domain, false, [] { return kDeferred; });
}

void write_deferred(const Label& label, std::string_view shapes, int64_t start_ns) {
  Thread& thread = this_thread;
  int at = innermost(thread, label.domain);
  if (at >= 0 && thread.stack[at].id == kDeferred) thread.stack[at].id = write(Type::RangeOpen, label, shapes, start_ns) | kValid;
}

int pop(uint32_t domain, const Payloads& payloads) {
  Thread& thread = this_thread;
  if (thread.too_deep) return kMaxDepth + --thread.too_deep;
  int at = innermost(thread, domain);
  return at < 0 ? -1 : close(thread, at, payloads);
}

// If PyTorch cannot read an operator's shapes, it opens no range but still closes one. That must not be the program's.
// So operators pair only among themselves. PyTorch closes them all from one place, which the first one shows.
int pop_from(const void* caller) {
  static std::atomic<const void*> closes_operators;
  static std::atomic<uint32_t> noticed_in;
  Thread& thread = this_thread;
  if (!control().torch_ops || thread.too_deep) return pop(0);
  int at = innermost(thread, 0);
  if (!closes_operators && at >= 0 && thread.stack[at].is_operator) closes_operators = caller;
  bool is_operator = caller == closes_operators;
  while (at >= 0 && (thread.stack[at].domain || thread.stack[at].is_operator != is_operator)) at--;
  if (at >= 0) return close(thread, at, {});
  Spool* out = is_operator && is_recording() ? spool() : nullptr;
  if (out && noticed_in.exchange(out->generation) != out->generation) out->notice(Notice::UnpairedOperator);
  return -1;
}

}  // namespace lanescope::nvtx::ranges
