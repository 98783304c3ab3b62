// The host, and the share of it that this process may use. `root` lets a test supply the files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

std::string host_name();
// Empty when the kernel does not say.
std::string cpu_name(const std::filesystem::path& root = "/");

// The numbers of the logical cores in the process's affinity mask, in order. Never empty.
std::vector<int> allowed_cores();

// The tightest CPU quota of the process's cgroups, in cores.
std::optional<double> cpu_quota(const std::filesystem::path& root = "/");

// The folder of that cgroup; empty when there is none.
std::filesystem::path cpu_quota_group(const std::filesystem::path& root = "/");

// The bytes that can be allocated before the host or a cgroup runs out.
std::optional<double> free_memory(const std::filesystem::path& root = "/");

// Of a set of logical cores. Zero where the kernel does not say.
struct CoreLayout {
  std::size_t physical_cores = 0;
  std::size_t sockets = 0;
  double cache_bytes = 0;  // levels 2 and up
  double summed_khz = 0;   // tells a hybrid CPU's fast cores from its slow ones
};
CoreLayout layout_of(const std::vector<int>& cores, const std::filesystem::path& root = "/");

}  // namespace stepwatch::detail
