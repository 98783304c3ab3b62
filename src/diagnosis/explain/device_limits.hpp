// What keeps a device from working, besides the stages that every job has.
#pragma once

#include <optional>

#include "diagnosis/explain/device_use.hpp"
#include "diagnosis/explain/explanations.hpp"

namespace stepwatch::detail {

// Of the steady steps.
struct DeviceEvidence {
  DeviceUse use;
  DeviceUse trimmed;  // without one-offs
  double step_s = 0;
  std::optional<double> gpu_busy;  // by NVML
  std::optional<double> highest_share_of_peak;
};

// Adds to those that were found already, and says how busy the device is.
void add_device_limits(const DeviceEvidence& evidence, Bottlenecks& bottlenecks);

}  // namespace stepwatch::detail
