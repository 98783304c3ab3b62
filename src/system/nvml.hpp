// A GPU's sensors, through NVML, which is loaded at run time.
#pragma once

#include <optional>
#include <string>

#include "base/shared_library.hpp"
#include "data/observations.hpp"

namespace stepwatch::detail {

class GpuSensors {
 public:
  // By UUID, because NVML's order is not CUDA's. Nothing when NVML or the GPU cannot be had.
  static std::optional<GpuSensors> open(const std::string& uuid);

  // What the GPU does not support stays absent.
  void read(SensorReading& into) const;

 private:
  GpuSensors(SharedLibrary library, void* device);

  template <class Value, class... Arguments>
  std::optional<Value> ask(const char* function, Arguments... arguments) const;

  SharedLibrary library_;
  void* device_;
};

}  // namespace stepwatch::detail
