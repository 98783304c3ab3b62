// Which device this process computes on.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

// The accelerator that this process has already started, asked of its driver. Never starts or loads
// a driver, reads no file, is cheap, and is safe during a graph capture. Call it on the
// application's own thread.
std::optional<std::string> started_accelerator();

// Equal for processes that share the same CPU cores of the same host.
std::string cpu_share_id();

// What "cuda:<ordinal>" is, or with no ordinal "cuda". Starts no driver.
std::optional<std::string> cuda_device_name(std::optional<std::size_t> ordinal);

// The part of the CPU that this process may use.
struct LocalCpu {
  static LocalCpu find();

  // "AMD EPYC 7763 (2 cores)"
  [[nodiscard]] std::string name() const;
  // Equal only where a measurement of one holds for the other.
  [[nodiscard]] std::string identity() const;

  std::vector<int> cores;
  std::optional<double> quota;  // in cores; absent unless it is less than all of them
};

}  // namespace stepwatch::detail
