// The NVTX entry points. The recorder fills NVTX's function tables itself instead of leaving that to CUPTI. That needs
// no GPU, and keeps ranges that are opened before CUDA starts.
#include "core/control.h"
#include "core/spool.h"
#include "cuda/cupti_library.h"
#include "nvtx/api.h"
#include "nvtx/cublas.h"
#include "nvtx/definitions.h"
#include "nvtx/ranges.h"
#include "nvtx/schemas.h"
#include "nvtx/utf8.h"
#include "stacks/python.h"

namespace lanescope::nvtx {
namespace {

using ranges::Label;
using Attributes = const nvtxEventAttributes_t*;
using Domain = const Interned*;

template <typename Char>
Domain create_domain(const Char* name) {
  Domain domain = intern(Text(Utf8(name)));
  cublas::domain_created(*domain);
  return domain;
}

template <typename Char>
const Interned* register_string(Domain, const Char* text) {
  const Interned* string = intern(Text(Utf8(text)));
  definitions::add_registered_string(*string);
  return string;
}

// Writes the domain's name at its first use in each spool, and returns its id.
uint32_t use_domain(Domain domain) {
  Spool* out = domain && is_recording() ? spool() : nullptr;
  if (out && domain->domain_written_in != out->generation) {
    domain->domain_written_in = out->generation;
    out->name(Type::DomainName, domain_id(domain), domain->text);
  }
  return domain_id(domain);
}

template <typename Use>
auto with_message(int32_t type, const nvtxMessageValue_t& message, Use use) {
  if (type == NVTX_MESSAGE_TYPE_UNICODE) return use(Utf8(message.unicode));
  if (type == NVTX_MESSAGE_TYPE_REGISTERED && message.registered)
    return use(reinterpret_cast<const Interned*>(message.registered)->text.data);
  return use(type == NVTX_MESSAGE_TYPE_ASCII ? message.ascii : nullptr);
}

template <auto action>
auto in_domain(Domain domain, Attributes given) {
  if (!given) return action(Label{nullptr, use_domain(domain)});
  return with_message(given->messageType, given->message, [&](const char* text) {
    uint32_t colour = given->colorType == NVTX_COLOR_ARGB ? given->color : 0;
    return action(Label{text, use_domain(domain), colour, given->category, Payloads::of(*given)});
  });
}

template <auto action>
auto with_attributes(Attributes given) { return in_domain<action>(nullptr, given); }

template <auto action, typename Char>
auto with_text(const Char* text) { return action(Label{Utf8(text)}); }

int push_in_domain(const Label& label) { return cublas::is_product(label) ? cublas::push_product(label) : ranges::push(label); }
int pop() { return ranges::pop_from(__builtin_return_address(0)); }
int pop_in_domain(Domain domain) { return ranges::pop(domain_id(domain)); }
void end(uint64_t id) { ranges::end(id); }
void end_in_domain(Domain, uint64_t id) { ranges::end(id); }

template <typename Char>
void name_category_in_domain(Domain domain, uint32_t category, const Char* text) {
  definitions::add(Type::CategoryName, domain_id(domain), category, Text(Utf8(text)));
}

template <typename Char>
void name_category(uint32_t category, const Char* text) { name_category_in_domain(nullptr, category, text); }

template <Type type, typename Char>
void name_number(uint32_t number, const Char* text) {
  if (Spool* out = spool()) out->name(type, number, Text(Utf8(text)));
}

template <typename Char>
void name_stream(CUstream stream, const Char* text) {
  if (uint32_t id = stream_id(stream)) name_number<Type::StreamName>(id, text);
}

void* name_resource(Domain, const nvtxResourceAttributes_t* given) {
  // From nvToolsExtCuda.h and nvToolsExtCudaRt.h.
  constexpr int32_t kDriverStream = 4 << 16 | 3, kRuntimeStream = 5 << 16 | 1;
  if (!given) return nullptr;
  with_message(given->messageType, given->message, [&](const char* text) {
    if (given->identifierType == kDriverStream || given->identifierType == kRuntimeStream)
      name_stream(static_cast<CUstream>(const_cast<void*>(given->identifier.pValue)), text);
    if (given->identifierType == NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE)
      name_number<Type::ThreadName>(given->identifier.ullValue, text);
  });
  return nullptr;
}

// The reader replaces this name if a payload has the event's message.
template <auto action>
auto with_payloads(Domain domain, const nvtxPayloadData_t* parts, size_t count) {
  return action(Label{"NVTX payload", use_domain(domain), 0, 0, {parts, count}});
}

int pop_with_payloads(Domain domain, const nvtxPayloadData_t* parts, size_t count) {
  return ranges::pop(domain_id(domain), {parts, count});
}

void end_with_payloads(Domain domain, uint64_t id, const nvtxPayloadData_t* parts, size_t count) {
  ranges::end(id, domain_id(domain), {parts, count});
}

void fill_payload_slots(const nvtxExtModuleSegment_t& segment) {
  auto set = [&](size_t id, auto* function) {
    if (id < segment.slotCount) segment.functionSlots[id] = reinterpret_cast<intptr_t>(function);
  };
  set(NVTX3EXT_CBID_nvtxPayloadSchemaRegister, register_schema);
  set(NVTX3EXT_CBID_nvtxPayloadEnumRegister, register_enum);
  set(NVTX3EXT_CBID_nvtxMarkPayload, with_payloads<ranges::mark>);
  set(NVTX3EXT_CBID_nvtxRangePushPayload, with_payloads<ranges::push>);
  set(NVTX3EXT_CBID_nvtxRangePopPayload, pop_with_payloads);
  set(NVTX3EXT_CBID_nvtxRangeStartPayload, with_payloads<ranges::start>);
  set(NVTX3EXT_CBID_nvtxRangeEndPayload, end_with_payloads);
}

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (!callbacks.GetModuleFunctionTable(module, &slots_, &size_)) slots_ = nullptr;
  }
  // NVTX reports the highest id as the size, and ends the table with a null slot.
  template <typename Function>
  void set(unsigned id, Function* function) {
    if (slots_ && id <= size_ && slots_[id]) *slots_[id] = reinterpret_cast<NvtxFunctionPointer>(function);
  }

 private:
  NvtxFunctionTable slots_ = nullptr;
  unsigned size_ = 0;
};

void fill_tables(const NvtxExportTableCallbacks& callbacks) {
  Table core(callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_MarkEx, with_attributes<ranges::mark>);
  core.set(NVTX_CBID_CORE_MarkA, with_text<ranges::mark, char>);
  core.set(NVTX_CBID_CORE_MarkW, with_text<ranges::mark, wchar_t>);
  core.set(NVTX_CBID_CORE_RangeStartEx, with_attributes<ranges::start>);
  core.set(NVTX_CBID_CORE_RangeStartA, with_text<ranges::start, char>);
  core.set(NVTX_CBID_CORE_RangeStartW, with_text<ranges::start, wchar_t>);
  core.set(NVTX_CBID_CORE_RangeEnd, end);
  core.set(NVTX_CBID_CORE_RangePushEx, with_attributes<ranges::push>);
  core.set(NVTX_CBID_CORE_RangePushA, with_text<ranges::push, char>);
  core.set(NVTX_CBID_CORE_RangePushW, with_text<ranges::push, wchar_t>);
  core.set(NVTX_CBID_CORE_RangePop, pop);
  core.set(NVTX_CBID_CORE_NameCategoryA, name_category<char>);
  core.set(NVTX_CBID_CORE_NameCategoryW, name_category<wchar_t>);
  core.set(NVTX_CBID_CORE_NameOsThreadA, name_number<Type::ThreadName, char>);
  core.set(NVTX_CBID_CORE_NameOsThreadW, name_number<Type::ThreadName, wchar_t>);

  Table domains(callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainMarkEx, in_domain<ranges::mark>);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, in_domain<ranges::start>);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, end_in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, in_domain<push_in_domain>);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, pop_in_domain);
  domains.set(NVTX_CBID_CORE2_DomainResourceCreate, name_resource);
  domains.set(NVTX_CBID_CORE2_DomainNameCategoryA, name_category_in_domain<char>);
  domains.set(NVTX_CBID_CORE2_DomainNameCategoryW, name_category_in_domain<wchar_t>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, register_string<char>);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, register_string<wchar_t>);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, create_domain<char>);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, create_domain<wchar_t>);

  Table driver_names(callbacks, NVTX_CB_MODULE_CUDA);
  driver_names.set(NVTX_CBID_CUDA_NameCuDeviceA, name_number<Type::DeviceName, char>);
  driver_names.set(NVTX_CBID_CUDA_NameCuDeviceW, name_number<Type::DeviceName, wchar_t>);
  driver_names.set(NVTX_CBID_CUDA_NameCuStreamA, name_stream<char>);
  driver_names.set(NVTX_CBID_CUDA_NameCuStreamW, name_stream<wchar_t>);

  Table runtime_names(callbacks, NVTX_CB_MODULE_CUDART);
  runtime_names.set(NVTX_CBID_CUDART_NameCudaDeviceA, name_number<Type::DeviceName, char>);
  runtime_names.set(NVTX_CBID_CUDART_NameCudaDeviceW, name_number<Type::DeviceName, wchar_t>);
  runtime_names.set(NVTX_CBID_CUDART_NameCudaStreamA, name_stream<char>);
  runtime_names.set(NVTX_CBID_CUDART_NameCudaStreamW, name_stream<wchar_t>);
}

}  // namespace
}  // namespace lanescope::nvtx

// Called once by each library in the target that has NVTX compiled in.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS));
  if (!callbacks || !lanescope::join_recording()) return 0;
  lanescope::nvtx::fill_tables(*callbacks);
  lanescope::python::start_late();
  return 1;
}

// The same for NVTX's extensions, of which the recorder handles the one for payloads.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (module->moduleId != NVTX_EXT_PAYLOAD_MODULEID || !module->segmentsCount || !lanescope::join_recording()) return 0;
  lanescope::nvtx::fill_payload_slots(module->segments[0]);
  return 1;
}
