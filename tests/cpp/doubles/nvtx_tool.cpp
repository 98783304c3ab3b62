// A test double of a profiler that attaches through NVTX 3, compiled against the real headers. It
// prints each call on standard output.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <iostream>

namespace {

nvtxRangeId_t ranges = 0;

int push(const char* name) {
  std::cout << "push " << name << '\n' << std::flush;
  return 0;
}

int pop() {
  std::cout << "pop\n" << std::flush;
  return 0;
}

nvtxRangeId_t start(const char* name) {
  std::cout << "start " << name << ' ' << ++ranges << '\n' << std::flush;
  return ranges;
}

void end(nvtxRangeId_t range) { std::cout << "end " << range << '\n' << std::flush; }

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): NVTX names it
extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* version =
      static_cast<const NvtxExportTableVersionInfo*>(export_table(NVTX_ETID_VERSIONINFO));
  const auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (version->struct_size != sizeof *version || version->version != NVTX_VERSION ||
      callbacks->struct_size != sizeof *callbacks) {
    return 0;
  }
  version->SetInjectionNvtxVersion(NVTX_VERSION);

  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  // A real tool fills every module.
  for (const NvtxCallbackModule module :
       {NVTX_CB_MODULE_CUDA, NVTX_CB_MODULE_OPENCL, NVTX_CB_MODULE_CUDART, NVTX_CB_MODULE_CORE2,
        NVTX_CB_MODULE_SYNC, NVTX_CB_MODULE_CORE}) {
    if (callbacks->GetModuleFunctionTable(module, &table, &size) == 0) return 0;
    for (unsigned call = 1; call < size; ++call) *table[call] = nullptr;
  }
  if (size != NVTX_CBID_CORE_SIZE) return 0;
  *table[NVTX_CBID_CORE_RangePushA] = reinterpret_cast<NvtxFunctionPointer>(push);
  *table[NVTX_CBID_CORE_RangePop] = reinterpret_cast<NvtxFunctionPointer>(pop);
  *table[NVTX_CBID_CORE_RangeStartA] = reinterpret_cast<NvtxFunctionPointer>(start);
  *table[NVTX_CBID_CORE_RangeEnd] = reinterpret_cast<NvtxFunctionPointer>(end);
  return 1;
}
