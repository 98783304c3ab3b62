// The parts of `find_peak` that `doctor`, measuring and the Python package use.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <optional>
#include <stepwatch/peaks.hpp>
#include <string>
#include <string_view>

#include "peaks/device_table.hpp"

namespace stepwatch::detail {

inline constexpr const char* kPeakRateVariable = "STEPWATCH_PEAK_TFLOPS";
inline constexpr const char* kPeakBandwidthVariable = "STEPWATCH_PEAK_GB_S";

// What a name turned out to mean.
struct NamedDevice {
  enum class Kind : std::uint8_t { cpu, accelerator, absent_gpu };

  static NamedDevice resolve(std::string_view given);

  Kind kind = Kind::accelerator;
  std::string name;
  std::string identity;  // under which its measurements are remembered
  DeviceRows rows;
};

// `find_peak` without the environment variables.
STEPWATCH_API Peak known_peak(std::string_view device, std::string_view dtype = {});

// Why figures of `peak` are absent, and the remedies. Empty when it has both.
std::string peak_hint(const NamedDevice& device, const Peak& peak);

// Labels figures as measured and, if asked, remembers them. Throws std::invalid_argument for one
// that is not positive, or a dtype that has no peaks.
STEPWATCH_API Peak accept_measurement(std::string_view device, std::string_view dtype,
                                      std::optional<double> flops, std::optional<double> bandwidth,
                                      bool remember);

}  // namespace stepwatch::detail
