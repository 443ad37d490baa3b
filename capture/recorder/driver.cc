#include "driver.h"

#include <dlfcn.h>

#define LANESCOPE_QUOTED(name) #name

namespace lanescope {

Driver driver;

bool Driver::bind() {
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return false;
  bool whole = true;
#define X(name) whole &= (name = reinterpret_cast<decltype(name)>(dlsym(library, LANESCOPE_QUOTED(name)))) != nullptr;
  LANESCOPE_DRIVER_FUNCTIONS(X)
#undef X
  return whole;
}

int Driver::version() const {
  int found = 0;
  if (cuDriverGetVersion) cuDriverGetVersion(&found);
  return found;
}

}  // namespace lanescope
