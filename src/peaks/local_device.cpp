#include "peaks/local_device.hpp"

#include <unistd.h>

#include <cmath>
#include <stepwatch/peaks.hpp>

#include "base/system_files.hpp"
#include "base/text.hpp"
#include "system/host.hpp"
#include "system/nvidia_gpus.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch {
namespace detail {
namespace {

std::vector<std::string> cuda_names_by_ordinal() {
  std::optional<std::vector<std::string>> started = started_cuda_names();
  return started ? std::move(*started) : visible_gpu_names();
}

}  // namespace

std::optional<std::string> started_accelerator() {
  if (auto name = name_for_any(cuda_names_in_use())) return name;
  if (auto name = name_for_any(started_rocm_names())) return name;
  return other_loaded_accelerator();
}

std::string cpu_share_id() {
  const std::vector<int> cores = allowed_cores();
  std::string id = host_name();
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    id.append(first == 0 ? ":" : ",").append(std::to_string(cores[first]));
    if (last != first) id.append("-").append(std::to_string(cores[last]));
  }
  return id;
}

std::optional<std::string> cuda_device_name(std::optional<std::size_t> ordinal) {
  if (!ordinal) {
    const std::vector<std::string> in_use = cuda_names_in_use();
    return name_for_any(in_use.empty() ? cuda_names_by_ordinal() : in_use);
  }
  const std::vector<std::string> names = cuda_names_by_ordinal();
  return *ordinal < names.size() ? std::optional(names[*ordinal]) : std::nullopt;
}

LocalCpu LocalCpu::find() {
  LocalCpu cpu{.cores = allowed_cores(), .quota = cpu_quota()};
  if (cpu.quota && *cpu.quota >= static_cast<double>(cpu.cores.size())) cpu.quota.reset();
  return cpu;
}

std::string LocalCpu::name() const {
  const std::string model = repair_utf8(cpu_name());
  const std::string count =
      number_text(quota.value_or(static_cast<double>(cores.size())), std::chars_format::general, 4);
  return (model.empty() ? "CPU" : model) + " (" + count + (count == "1" ? " core)" : " cores)");
}

// The host's name is left out, so that one measurement serves a cluster's like nodes and outlives a
// container. Virtual machines share vague model names, so the model's numbers are put in.
std::string LocalCpu::identity() const {
  std::string text = name();
  for (const char* key : {"cpu family", "model", "stepping"}) {
    text.append("; ").append(key).append(" ").append(field_of("/proc/cpuinfo", key));
  }
  const auto add = [&](const char* what, double number) {
    text.append("; ").append(what).append(" ").append(std::to_string(std::llround(number)));
  };
  const CoreLayout layout = layout_of(cores);
  add("logical cores", static_cast<double>(cores.size()));
  add("physical cores", static_cast<double>(layout.physical_cores));
  add("sockets", static_cast<double>(layout.sockets));
  add("cache KiB", layout.cache_bytes / 1024);
  add("summed MHz", layout.summed_khz / 1000);
  // It stands in for the number of memory channels, which only root can read.
  add("memory GiB", number_in("/proc/meminfo", "MemTotal").value_or(0) / (1 << 20));
  return text;
}

}  // namespace detail

std::string local_device() {
  if (auto name = detail::started_accelerator()) return *name;
  if (auto name = detail::cuda_device_name(std::nullopt)) return *name;
  if (detail::rocm_is_loaded() && ::access("/dev/kfd", R_OK | W_OK) == 0) return "AMD GPU";
  return "cpu";
}

}  // namespace stepwatch
