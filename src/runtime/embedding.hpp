// What the Python package needs beyond the public API. None of it is stable.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/peaks.hpp>
#include <string>

namespace stepwatch::detail {

STEPWATCH_API std::string make_run_id();
// The id of the run that STEPWATCH_DIR asked for; empty when there is none.
STEPWATCH_API std::string environment_run_id();
// Takes in the device time that is ready, which the exit itself may not ask the driver for.
STEPWATCH_API void poll_devices();
// For an exit that skips the C library's handlers.
STEPWATCH_API void finish_all_captures() noexcept;

// What `stepwatch doctor` prints.
STEPWATCH_API std::string describe_machine();
// "NVIDIA L4: bf16 121 TFLOP/s (table), 300 GB/s (table)"
STEPWATCH_API std::string describe_peak(const Peak& peak);

}  // namespace stepwatch::detail
