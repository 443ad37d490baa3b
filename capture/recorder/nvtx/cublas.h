// --cublas-shapes. cuBLASLt puts an NVTX range around each product, and its logger describes the matrices inside that range.
// The launcher turns both on through the environment.
#pragma once

#include "nvtx/interned.h"
#include "nvtx/ranges.h"

namespace lanescope::nvtx::cublas {

// Each copy of the library creates its domain before its first product.
void domain_created(const Interned& domain);
bool is_product(const ranges::Label& label);
// As `ranges::push`. The range is written once the logger has given its shapes.
int push_product(const ranges::Label& label);

}  // namespace lanescope::nvtx::cublas
