#include "system/nvidia_gpus.hpp"

#include <algorithm>
#include <set>
#include <system_error>

#include "base/environment.hpp"
#include "base/lists.hpp"
#include "base/system_files.hpp"

namespace stepwatch::detail {
namespace {

struct ListedGpu {
  std::string model;
  std::string uuid;
  bool sliced = false;

  [[nodiscard]] std::string name() const { return sliced ? model + " MIG" : model; }
};

// Elsewhere a GPU's device file may be missing only because no driver has started since the boot.
bool in_container(const std::filesystem::path& root) {
  std::error_code error;
  return exists(root / ".dockerenv", error) || exists(root / "run/.containerenv", error) ||
         environment("KUBERNETES_SERVICE_HOST");
}

// In the order of their PCI addresses.
std::vector<ListedGpu> listed_gpus(const std::filesystem::path& root) {
  const std::filesystem::path module = root / "proc/driver/nvidia";
  // The container runtime's own variable, which names a slice "MIG-..." or "0:1".
  const std::string granted = environment("NVIDIA_VISIBLE_DEVICES").value_or("");
  const bool granted_a_slice = granted.starts_with("MIG-") ||
                               (leading_number(granted) && granted.find(':') != std::string::npos);
  std::vector<ListedGpu> gpus;
  for (const std::filesystem::path& folder : entries_of(module / "gpus")) {
    const std::filesystem::path info = folder / "information";
    const std::string model = field_of(info, "Model");
    const std::string minor = field_of(info, "Device Minor");
    std::error_code error;
    // A container can see the listing of GPUs that it was not given.
    const bool usable = minor.empty() || exists(root / "dev" / ("nvidia" + minor), error);
    if (model.empty() || (!usable && in_container(root))) continue;
    const bool has_slices = !entries_of(module / "capabilities" / ("gpu" + minor) / "mig").empty();
    gpus.push_back({model, field_of(info, "GPU UUID"), has_slices || granted_a_slice});
  }
  return gpus;
}

// By default CUDA puts the fastest first, by a measure of its own.
std::vector<std::string> names_in_cuda_order(const std::vector<ListedGpu>& gpus) {
  std::vector<std::string> names = to_vector(gpus, &ListedGpu::name);
  if (environment("CUDA_DEVICE_ORDER") != "PCI_BUS_ID") {
    std::ranges::fill(names, name_for_any(names).value_or(""));
  }
  return names;
}

// For one entry of CUDA_VISIBLE_DEVICES.
std::optional<std::string> gpu_selected_by(std::string_view entry, std::vector<ListedGpu> gpus) {
  if (entry.starts_with("MIG-")) {
    for (ListedGpu& gpu : gpus) gpu.sliced = true;
    return name_for_any(to_vector(gpus, &ListedGpu::name));
  }
  if (entry.starts_with("GPU-")) {
    // The module shows question marks for a GPU that nothing has opened yet.
    std::erase_if(gpus, [&](const ListedGpu& gpu) {
      return !gpu.uuid.starts_with(entry) && gpu.uuid.find('?') == std::string::npos;
    });
    return name_for_any(to_vector(gpus, &ListedGpu::name));
  }
  const double index = leading_number(entry).value_or(-1);
  if (index >= 0 && index < static_cast<double>(gpus.size())) {
    return names_in_cuda_order(gpus)[static_cast<std::size_t>(index)];
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> gpu_names(const std::filesystem::path& root) {
  return to_vector(listed_gpus(root), &ListedGpu::name);
}

std::vector<std::string> visible_gpu_names(const std::filesystem::path& root) {
  const std::vector<ListedGpu> gpus = listed_gpus(root);
  // Set but empty means something here.
  const std::optional<std::string> visible = environment_or_empty("CUDA_VISIBLE_DEVICES");
  if (!visible) return names_in_cuda_order(gpus);
  std::vector<std::string> names;
  for (const std::string_view entry : split_at(*visible, ',')) {
    const std::optional<std::string> name = gpu_selected_by(without_blanks(entry), gpus);
    if (!name) break;  // as CUDA does
    names.push_back(*name);
  }
  return names;
}

std::optional<std::string> name_for_any(const std::vector<std::string>& names) {
  if (names.empty()) return std::nullopt;
  return join(std::set(names.begin(), names.end()), " or ");
}

}  // namespace stepwatch::detail
