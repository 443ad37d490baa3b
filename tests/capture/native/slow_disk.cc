// Preloaded into a target: every file after the recorder's first three takes seconds to create.
#include <dlfcn.h>
#include <unistd.h>

#include <atomic>

extern "C" int posix_fallocate(int file, off_t offset, off_t size) {
  static std::atomic<int> calls;
  if (++calls > 3) sleep(20);
  return reinterpret_cast<decltype(&posix_fallocate)>(dlsym(RTLD_NEXT, "posix_fallocate"))(file, offset, size);
}
