#include "system/started_drivers.hpp"

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "base/lists.hpp"
#include "base/shared_library.hpp"

namespace stepwatch::detail {
namespace {

// Every call gives 0 for success.
struct StartedCuda {
  static std::optional<StartedCuda> find() {
    const std::optional<SharedLibrary> library = SharedLibrary::if_loaded("libcuda.so");
    StartedCuda cuda;
    int (*count_devices)(int*) = nullptr;
    const bool started = library && library->find("cuDeviceGetCount", count_devices) &&
                         count_devices(&cuda.count) == 0 &&  // fails before cuInit, and in a fork
                         library->find("cuDeviceGet", cuda.get_device) &&
                         library->find("cuDeviceGetName", cuda.get_name) &&
                         library->find("cuDevicePrimaryCtxGetState", cuda.primary_state) &&
                         library->find("cuCtxGetCurrent", cuda.current_context) &&
                         library->find("cuCtxGetDevice", cuda.context_device);
    // Not its second version, which names a MIG slice: the sensors are the whole GPU's.
    if (started) library->find("cuDeviceGetUuid", cuda.get_uuid);
    return started ? std::optional(cuda) : std::nullopt;
  }

  [[nodiscard]] std::vector<int> devices() const {
    std::vector<int> all;
    for (int ordinal = 0, device = 0; ordinal < count; ++ordinal) {
      if (get_device(&device, ordinal) == 0) all.push_back(device);
    }
    return all;
  }

  [[nodiscard]] std::vector<int> devices_in_use() const {
    void* context = nullptr;
    int current = 0;
    if (current_context(&context) == 0 && context != nullptr && context_device(&current) == 0)
      return {current};
    std::vector<int> used = devices();
    std::erase_if(used, [this](int device) {
      unsigned flags = 0;
      int active = 0;
      return primary_state(device, &flags, &active) != 0 || active == 0;
    });
    return used;
  }

  [[nodiscard]] std::vector<std::string> names_of(const std::vector<int>& devices) const {
    return to_vector(devices, [this](int device) {
      std::array<char, 256> name{};
      const bool named = get_name(name.data(), static_cast<int>(name.size()) - 1, device) == 0;
      return std::string(named ? name.data() : "NVIDIA GPU");
    });
  }

  int count = 0;
  int (*get_device)(int*, int) = nullptr;
  int (*get_name)(char*, int, int) = nullptr;
  int (*get_uuid)(void*, int) = nullptr;
  int (*primary_state)(int, unsigned*, int*) = nullptr;
  int (*current_context)(void**) = nullptr;
  int (*context_device)(int*) = nullptr;
};

constexpr std::string_view kHsaLibrary = "libhsa-runtime64";

struct HsaAgent {
  std::uint64_t handle;
};

struct HsaListing {
  static int add_if_gpu(HsaAgent agent, void* listing) noexcept {
    constexpr int kDeviceType = 17;
    constexpr int kGpu = 1;
    auto& self = *static_cast<HsaListing*>(listing);
    int type = 0;
    const bool is_gpu = self.get_info(agent, kDeviceType, &type) == 0 && type == kGpu;
    if (is_gpu && self.count < self.gpus.size()) self.gpus[self.count++] = agent;
    return 0;
  }

  [[nodiscard]] std::string name_of(HsaAgent gpu) const {
    constexpr int kComputeUnits = 0xA002;
    constexpr int kProductName = 0xA009;
    std::array<char, 256> name{};
    std::uint32_t units = 0;
    const bool named = get_info(gpu, kProductName, name.data()) == 0 && name.front() != '\0' &&
                       get_info(gpu, kComputeUnits, &units) == 0;
    return named ? amd_gpu_name(name.data(), units) : "AMD GPU";
  }

  int (*get_info)(HsaAgent, int, void*) = nullptr;
  std::array<HsaAgent, 64> gpus{};
  std::size_t count = 0;
};

}  // namespace

std::optional<std::vector<std::string>> started_cuda_names() {
  const std::optional<StartedCuda> cuda = StartedCuda::find();
  return cuda ? std::optional(cuda->names_of(cuda->devices())) : std::nullopt;
}

std::vector<std::string> cuda_names_in_use() {
  const std::optional<StartedCuda> cuda = StartedCuda::find();
  return cuda ? cuda->names_of(cuda->devices_in_use()) : std::vector<std::string>();
}

std::optional<std::string> cuda_uuid_in_use() {
  const std::optional<StartedCuda> cuda = StartedCuda::find();
  if (!cuda || cuda->get_uuid == nullptr) return std::nullopt;
  const std::vector<int> devices = cuda->devices_in_use();
  std::array<unsigned char, 16> bytes{};
  if (devices.empty() || cuda->get_uuid(bytes.data(), devices.front()) != 0) return std::nullopt;
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string uuid = "GPU";
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (at == 0 || (at >= 4 && at <= 10 && at % 2 == 0)) uuid += '-';
    uuid += {kDigits[bytes[at] / 16], kDigits[bytes[at] % 16]};
  }
  return uuid;
}

// Asks the HSA runtime under HIP, which refuses until it is started. Any HIP call would start it.
std::vector<std::string> started_rocm_names() {
  const std::optional<SharedLibrary> library = SharedLibrary::if_loaded(kHsaLibrary);
  HsaListing listing;
  int (*each_agent)(int (*)(HsaAgent, void*), void*) = nullptr;
  if (!library || !library->find("hsa_iterate_agents", each_agent) ||
      !library->find("hsa_agent_get_info", listing.get_info) ||
      each_agent(HsaListing::add_if_gpu, &listing) != 0) {
    return {};
  }
  return to_vector(std::span(listing.gpus).first(listing.count),
                   [&](HsaAgent gpu) { return listing.name_of(gpu); });
}

bool rocm_is_loaded() { return SharedLibrary::if_loaded(kHsaLibrary).has_value(); }

std::string amd_gpu_name(const std::string& driver_name, unsigned compute_units) {
  const auto says = [&](const char* model) { return driver_name.find(model) != std::string::npos; };
  if (says("MI250") && compute_units == 110) return "AMD Instinct MI250X";
  if (says("MI250") && compute_units == 104) return "AMD Instinct MI250";
  // Each has 256 units or more, and its largest partition is a half.
  if ((says("MI300X") || says("MI325X") || says("MI355X")) && compute_units < 256) {
    return driver_name + " partition of " + std::to_string(compute_units) + " compute units";
  }
  return driver_name;
}

std::optional<std::string> other_loaded_accelerator() {
  constexpr std::array<std::pair<const char*, const char*>, 5> kRuntimes{{
      {"libze_intel_gpu.so", "Intel GPU"},
      {"libtpu.so", "TPU"},
      {"libSynapse.so", "Intel Gaudi"},
      {"libnrt.so", "AWS Neuron device"},
      {"libascendcl.so", "Ascend NPU"},
  }};
  for (const auto& [file, kind] : kRuntimes) {
    if (SharedLibrary::if_loaded(file)) return kind;
  }
  return std::nullopt;
}

}  // namespace stepwatch::detail
