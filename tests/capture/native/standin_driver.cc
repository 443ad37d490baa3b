// Stands in for libcuda.so.1: it loads the injection library as the real driver does, and nothing more.
#include <dlfcn.h>

#include <cstdlib>

extern "C" int cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("STANDIN_DRIVER_VERSION");
  *version = chosen ? std::atoi(chosen) : 13000;
  return 0;
}

extern "C" int cuInit(unsigned) {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  if (void* library = path ? dlopen(path, RTLD_NOW) : nullptr)
    reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  return 0;
}
