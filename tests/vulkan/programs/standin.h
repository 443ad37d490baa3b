// What the parts of the stand-in layer share.
#pragma once

#include <vulkan/vk_layer.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

// The commands of the layer below.
inline std::map<std::string, PFN_vkVoidFunction> next;

inline bool has(const char* word) { return std::strstr(std::getenv("STANDIN_VULKAN"), word); }

#define NEXT(name) reinterpret_cast<PFN_##name>(next.at(#name))
#define HOOK(wanted, function) \
  if (!std::strcmp(name, wanted)) return reinterpret_cast<PFN_vkVoidFunction>(function)
