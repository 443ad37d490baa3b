// Redirects calls by rewriting import tables. Unlike LD_PRELOAD, this touches only processes that use CUDA,
// and works beside sanitizers and inside containers.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "os.h"

namespace lanescope::os {
namespace {

#if defined(__x86_64__)
constexpr uint32_t kCallSlot = R_X86_64_JUMP_SLOT, kAddressSlot = R_X86_64_GLOB_DAT;
#elif defined(__aarch64__)
constexpr uint32_t kCallSlot = R_AARCH64_JUMP_SLOT, kAddressSlot = R_AARCH64_GLOB_DAT;
#endif

using Redirects = std::initializer_list<Redirect>;
struct Redirection {
  Redirects redirects;
  uintptr_t inside;
};

const Elf64_Phdr* segment_holding(const dl_phdr_info& object, uint32_t type, uintptr_t address) {
  for (int i = 0; i < object.dlpi_phnum; i++) {
    const Elf64_Phdr& segment = object.dlpi_phdr[i];
    if (segment.p_type == type && address - (object.dlpi_addr + segment.p_vaddr) < segment.p_memsz) return &segment;
  }
  return nullptr;
}

void overwrite(const dl_phdr_info& object, uintptr_t slot, void* value) {
  const Elf64_Phdr* loaded = segment_holding(object, PT_LOAD, slot);
  if (!loaded || !(loaded->p_flags & PF_W)) return;
  // The loader makes the whole pages of the RELRO segment read-only.
  uintptr_t page_size = sysconf(_SC_PAGESIZE), page = slot & -page_size;
  const Elf64_Phdr* relro = segment_holding(object, PT_GNU_RELRO, slot);
  bool locked = relro && page + page_size <= object.dlpi_addr + relro->p_vaddr + relro->p_memsz;
  if (locked && mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ | PROT_WRITE) != 0) return;
  __atomic_store_n(reinterpret_cast<void**>(slot), value, __ATOMIC_RELEASE);
  if (locked) mprotect(reinterpret_cast<void*>(page), page_size, PROT_READ);
}

int redirect_in(dl_phdr_info* object, size_t, void* given) {
  auto& job = *static_cast<Redirection*>(given);
  if (job.inside && !segment_holding(*object, PT_LOAD, job.inside)) return 0;
  if (segment_holding(*object, PT_LOAD, reinterpret_cast<uintptr_t>(&redirect_in))) return 0;
  uintptr_t tags[DT_NUM] = {};
  for (int i = 0; i < object->dlpi_phnum; i++) {
    if (object->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    auto* entry = reinterpret_cast<const Elf64_Dyn*>(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; entry++)
      if (entry->d_tag > 0 && entry->d_tag < DT_NUM) tags[entry->d_tag] = entry->d_un.d_val;
  }
  // The loader has made these addresses absolute in most objects, but not in all.
  auto address = [&](int tag) { return tags[tag] < object->dlpi_addr ? tags[tag] + object->dlpi_addr : tags[tag]; };
  auto* symbols = reinterpret_cast<const Elf64_Sym*>(address(DT_SYMTAB));
  auto* names = reinterpret_cast<const char*>(address(DT_STRTAB));
  auto scan = [&](int table, int size) {
    auto* relocations = reinterpret_cast<const Elf64_Rela*>(address(table));
    for (size_t i = 0; tags[table] && i < tags[size] / sizeof(Elf64_Rela); i++) {
      uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
      if (type != kCallSlot && type != kAddressSlot) continue;
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
      if (symbol.st_shndx != SHN_UNDEF) continue;
      for (const Redirect& redirect : job.redirects)
        if (std::strcmp(names + symbol.st_name, redirect.symbol) == 0)
          overwrite(*object, object->dlpi_addr + relocations[i].r_offset, redirect.replacement);
    }
  };
  scan(DT_JMPREL, DT_PLTRELSZ);
  scan(DT_RELA, DT_RELASZ);
  return 0;
}

void (*on_leaving)(bool exec);
void (*on_stayed)();

template <typename Exec>
int around(Exec exec) {
  on_leaving(true);
  int result = exec(), error = errno;
  on_stayed();
  errno = error;
  return result;
}

using List = char* const*;

void our_exit(int status) {
  on_leaving(false);
  _exit(status);
}
void our_quick_exit(int status) {
  on_leaving(false);
  quick_exit(status);
}
int our_execv(const char* path, List args) { return around([&] { return execv(path, args); }); }
int our_execvp(const char* path, List args) { return around([&] { return execvp(path, args); }); }
int our_execve(const char* path, List args, List env) { return around([&] { return execve(path, args, env); }); }
int our_execvpe(const char* path, List args, List env) { return around([&] { return execvpe(path, args, env); }); }
int our_fexecve(int file, List args, List env) { return around([&] { return fexecve(file, args, env); }); }

// execl, execlp and execle. They may run after vfork, so the list lives on the stack.
template <int (*exec)(const char*, List, List), bool takes_environment>
int our_execl(const char* path, char* first, ...) {
  va_list rest;
  size_t count = 1;
  va_start(rest, first);
  for (char* argument = first; argument; argument = va_arg(rest, char*)) count++;
  va_end(rest);
  auto** args = static_cast<char**>(__builtin_alloca(count * sizeof(char*)));
  args[0] = first;
  va_start(rest, first);
  for (size_t i = 1; i < count; i++) args[i] = va_arg(rest, char*);
  List env = takes_environment ? va_arg(rest, List) : environ;
  va_end(rest);
  return exec(path, args, env);
}

template <typename Function>
void* address_of(Function* function) { return reinterpret_cast<void*>(function); }

}  // namespace

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr([](dl_phdr_info* object, size_t, void* list) {
    static_cast<std::vector<std::string>*>(list)->push_back(object->dlpi_name);
    return 0;
  }, &paths);
  return paths;
}

void redirect_calls(Redirects redirects, const void* inside) {
  Redirection job{redirects, reinterpret_cast<uintptr_t>(inside)};
  dl_iterate_phdr(redirect_in, &job);
}

Extent library_around(const void* address) {
  Extent extent{reinterpret_cast<uintptr_t>(address), 0};
  dl_iterate_phdr([](dl_phdr_info* object, size_t, void* given) {
    auto& found = *static_cast<Extent*>(given);
    const Elf64_Phdr* segment = segment_holding(*object, PT_LOAD, found.begin);
    if (segment) found.begin = object->dlpi_addr + segment->p_vaddr, found.end = found.begin + segment->p_memsz;
    return segment ? 1 : 0;
  }, &extent);
  return extent;
}

bool is_called_from(Extent code) {
  std::pair<Extent, bool> search{code, false};
  _Unwind_Backtrace([](_Unwind_Context* frame, void* given) {
    auto& [extent, found] = *static_cast<decltype(search)*>(given);
    found = _Unwind_GetIP(frame) >= extent.begin && _Unwind_GetIP(frame) < extent.end;
    return found ? _URC_END_OF_STACK : _URC_NO_REASON;
  }, &search);
  return search.second;
}

void watch_departures(void (*leaving)(bool exec), void (*stayed)()) {
  on_leaving = leaving;
  on_stayed = stayed;
  redirect_calls({
      {"_exit", address_of(our_exit)},
      {"_Exit", address_of(our_exit)},
      {"quick_exit", address_of(our_quick_exit)},
      {"execv", address_of(our_execv)},
      {"execvp", address_of(our_execvp)},
      {"execve", address_of(our_execve)},
      {"execvpe", address_of(our_execvpe)},
      {"fexecve", address_of(our_fexecve)},
      {"execl", address_of(our_execl<our_execve, false>)},
      {"execlp", address_of(our_execl<our_execvpe, false>)},
      {"execle", address_of(our_execl<our_execve, true>)},
  });
}

}  // namespace lanescope::os
