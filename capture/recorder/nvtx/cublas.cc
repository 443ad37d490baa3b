#include "nvtx/cublas.h"

#include <string>
#include <string_view>
#include <utility>

#include "core/control.h"
#include "os/os.h"

namespace lanescope::nvtx::cublas {
namespace {

// From cublasLt.h, and its documentation.
using LoggerCallback = void (*)(int level, const char* function, const char* message);
constexpr int kTraceLevel = 2;

std::atomic<uint32_t> own_domain;
std::atomic<bool> has_new_library;
thread_local int64_t pushed_ns;

// Leaves out the addresses, so that calls of one shape share a text.
std::string descriptions(std::string_view message) {
  std::string kept;
  for (auto [key, closing] : {std::pair{"Adesc=[", ']'}, {"Bdesc=[", ']'}, {"Ddesc=[", ']'}, {"computeDesc=[", ']'}, {"beta=", ' '}}) {
    size_t start = message.find(key), end = message.find(closing, start);
    if (end != message.npos) kept += message.substr(start, end + 1 - start);
  }
  return kept;
}

void on_log(int level, const char* function, const char* message) {
  if (level != kTraceLevel || !pushed_ns || !function || !message || !is_recording()) return;
  std::string shapes = descriptions(message);
  if (!shapes.empty()) ranges::write_deferred({function, own_domain}, shapes, std::exchange(pushed_ns, 0));
}

// Not done as the domain is created, since the logger's own calls may have ranges in it.
void listen() {
  for (const std::string& path : os::loaded_libraries()) {
    if (path.find("cublasLt") == path.npos) continue;
    void* set_callback = os::library_symbol(os::loaded_library(path.c_str()), "cublasLtLoggerSetCallback");
    if (set_callback) reinterpret_cast<int (*)(LoggerCallback)>(set_callback)(on_log);
    else os::forget_library_error();
  }
}

}  // namespace

void domain_created(const Interned& domain) {
  if (std::string_view(domain.text.data, domain.text.size) != "cuBLAS" || !os::environment("LANESCOPE_CUBLAS_SHAPES")) return;
  own_domain = domain_id(&domain);
  has_new_library = true;
}

// The older interface, such as cublasSgemm, goes through functions named like cublasLtSSSMatmul.
bool is_product(const ranges::Label& label) {
  if (!label.domain || label.domain != own_domain || !label.text) return false;
  constexpr std::string_view kStart = "cublasLt", kEnd = "Matmul";
  std::string_view name = label.text;
  return name.substr(0, kStart.size()) == kStart && name.substr(name.size() - kEnd.size()) == kEnd;
}

int push_product(const ranges::Label& label) {
  if (has_new_library.exchange(false)) listen();
  pushed_ns = os::wall_ns();
  return ranges::push_deferred(label.domain);
}

}  // namespace lanescope::nvtx::cublas
