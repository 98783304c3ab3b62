// Reads the host's sensors from the kernel's files. `root` lets a test supply them.
#pragma once

#include <cstdint>
#include <filesystem>

#include "data/observations.hpp"

namespace stepwatch::detail {

class HostSensors {
 public:
  explicit HostSensors(std::filesystem::path root = "/");

  // What the kernel does not give stays absent. `thread` is the kernel's id of the stepping thread.
  void read(std::uint64_t thread, SensorReading& into) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path throttling_;  // cpu.stat of the cgroup with the tightest quota
  double cores_ = 0;
};

}  // namespace stepwatch::detail
