// The most memory that a process has used, in bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "data/observations.hpp"

namespace stepwatch::detail {

struct PeakMemoryUse {
  std::optional<std::uint64_t> resident;
  std::optional<std::uint64_t> gpu;  // in use on its device, by any process

  void merge(const PeakMemoryUse& other) {
    resident = std::max(resident, other.resident);
    gpu = std::max(gpu, other.gpu);
  }

  void add(const SensorReading& reading) {
    const auto bytes = [&](Sensor sensor) -> std::optional<std::uint64_t> {
      const std::optional<double> value = reading.get(sensor);
      if (!value) return std::nullopt;
      return static_cast<std::uint64_t>(std::min(*value, 0x1p62));
    };
    merge({.resident = bytes(Sensor::resident), .gpu = bytes(Sensor::gpu_memory)});
  }
};

}  // namespace stepwatch::detail
