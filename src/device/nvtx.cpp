#include "device/nvtx.hpp"

#include <array>
#include <exception>
#include <optional>

#include "base/environment.hpp"
#include "base/shared_library.hpp"

namespace stepwatch::detail {
namespace {

// The profiler asks for a table of slots for each of NVTX 3's modules, and writes its functions in.
using NvtxSlot = void (*)();

constexpr std::array<unsigned, 7> kNvtxModuleSizes{0, 16, 9, 15, 7, 16, 7};
constexpr std::size_t kNvtxCoreModule = 1;

struct NvtxModule {
  std::array<NvtxSlot, 16> slots;
  std::array<NvtxSlot*, 17> table;  // null at the front and after the last
};

std::array<NvtxModule, kNvtxModuleSizes.size()> nvtx_modules;

int nvtx_module_table(unsigned module, NvtxSlot*** table, unsigned* size) {
  if (module == 0 || module >= nvtx_modules.size()) return 0;
  NvtxModule& own = nvtx_modules[module];
  for (unsigned call = 1; call < kNvtxModuleSizes[module]; ++call)
    own.table[call] = &own.slots[call];
  if (table != nullptr) *table = own.table.data();
  if (size != nullptr) *size = kNvtxModuleSizes[module];
  return 1;
}

const void* nvtx_export_table(std::uint32_t id) {
  struct Callbacks {
    std::size_t size = sizeof(Callbacks);
    decltype(&nvtx_module_table) module_table = nvtx_module_table;
  };
  struct VersionInfo {
    std::size_t size = sizeof(VersionInfo);
    std::uint32_t version = 3;
    std::uint32_t reserved = 0;
    void (*set_tool_version)(std::uint32_t) = [](std::uint32_t /*unused*/) {};
  };
  static const Callbacks callbacks;
  static const VersionInfo version_info;
  if (id == 1) return &callbacks;
  return id == 3 ? &version_info : nullptr;
}

template <class Function>
bool take_nvtx_slot(std::size_t call, Function*& function) {
  function = reinterpret_cast<Function*>(nvtx_modules[kNvtxCoreModule].slots[call]);
  return function != nullptr;
}

std::optional<RangeCalls> attach_nvtx() noexcept {
  try {
    const auto path = environment("NVTX_INJECTION64_PATH");
    if (!path) return std::nullopt;
    int (*initialize)(decltype(&nvtx_export_table)) = nullptr;
    SharedLibrary(*path, "cannot load the NVTX profiler")
        .require("InitializeInjectionNvtx2", initialize);
    RangeCalls calls;
    const bool attached = initialize(nvtx_export_table) != 0 && take_nvtx_slot(5, calls.start) &&
                          take_nvtx_slot(7, calls.end) && take_nvtx_slot(9, calls.push) &&
                          take_nvtx_slot(11, calls.pop);
    return attached ? std::optional(calls) : std::nullopt;
  } catch (const std::exception& error) {
    warn(error.what());
    return std::nullopt;
  }
}

}  // namespace

const RangeCalls* nvtx_calls() noexcept {
  static const std::optional<RangeCalls> calls = attach_nvtx();
  return calls ? &*calls : nullptr;
}

}  // namespace stepwatch::detail
