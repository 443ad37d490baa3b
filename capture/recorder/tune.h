#pragma once
#include <cstdlib>
#include <string>
inline long tune(const char* name, long fallback) { const char* v = getenv((std::string("TUNE_") + name).c_str()); return v ? atol(v) : fallback; }
