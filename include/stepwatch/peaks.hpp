// The most that a device can do, which MFU and MBU are shares of:
//
//   stepwatch::Peak peak = stepwatch::find_peak(stepwatch::local_device(), "bf16");
//   if (!peak.flops) std::cerr << peak.hint;
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <stepwatch/seconds.hpp>
#include <string>
#include <string_view>

namespace stepwatch {

// Of one device.
struct Peak {
  // The table's spelling where it matched. A CPU's names its cores: "AMD EPYC 7763 (2 cores)".
  std::string device;
  std::string dtype;                // "bf16", "fp16", "fp8", "tf32", "fp32", or one with no peak
  std::optional<double> flops;      // dense FLOP/s
  std::optional<double> bandwidth;  // bytes/s
  // "table", "measured", "argument" or an environment variable's name; empty when absent.
  std::string flops_source;
  std::string bandwidth_source;
  std::string hint;  // when a figure is absent: why, and how to supply one

  bool operator==(const Peak&) const = default;
};

// Takes each figure from the first that has it: STEPWATCH_PEAK_TFLOPS or STEPWATCH_PEAK_GB_S, the
// table, a remembered measurement. "cpu" is this machine's CPU. An empty dtype means the device's
// usual one: fp32 for a CPU, else bf16, or fp16 where the table has no bf16. Throws
// std::invalid_argument when a variable is not a positive number.
STEPWATCH_API Peak find_peak(std::string_view device, std::string_view dtype = {});

// The dense rate in TFLOP/s, by name alone: the two variables do not change it.
STEPWATCH_API std::optional<double> peak_tflops(std::string_view device,
                                                std::string_view dtype = "bf16");

// The name of the device that this process uses or would use, for `find_peak`. Starts no driver.
STEPWATCH_API std::string local_device();

struct MeasureOptions {
  Seconds budget{3};
  bool remember = true;  // for `find_peak`, in this process and later ones
};

// Measures the fp32 rate and the memory bandwidth of the CPU cores that this process may use, and
// keeps them all busy meanwhile. Throws std::invalid_argument for a bad option. Figures that cannot
// be saved are kept for this process, with a warning.
STEPWATCH_API Peak measure_peak(const MeasureOptions& options = {});

}  // namespace stepwatch
