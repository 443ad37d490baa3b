// Ranges and marks, as the NVTX calls describe them.
#pragma once

#include <string_view>

#include "nvtx/payloads.h"

namespace lanescope::nvtx::ranges {

struct Label {
  const char* text = nullptr;
  uint32_t domain = 0;
  uint32_t colour = 0;  // ARGB, or 0
  uint32_t category = 0;
  Payloads payloads = {};
};

void mark(const Label& label);
uint64_t start(const Label& label);
void end(uint64_t id, uint32_t domain = 0, const Payloads& payloads = {});
// Both return the range's depth in its domain on this thread, from 0; `pop` gives -1 when none is open.
int push(const Label& label);
int pop(uint32_t domain, const Payloads& payloads = {});
// Pushes a range that is recorded only if `write_deferred` follows, with nothing else pushed in its domain since.
int push_deferred(uint32_t domain);
void write_deferred(const Label& label, std::string_view shapes, int64_t start_ns);
// `nvtxRangePop`, called from this address.
int pop_from(const void* caller);

}  // namespace lanescope::nvtx::ranges
