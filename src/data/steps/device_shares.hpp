// What some steps say of their device, beside their split.
#pragma once

#include <stepwatch/run.hpp>

namespace stepwatch::detail {

// A headline with only the shares of the device, which steps off its timeline lack.
Headline device_shares_of(const StepStats& steps);

// Whether the sections' device time says more than their split. On the device's timeline, only a
// side stream's does.
bool device_time_differs(const StepStats& steps);

// The time of collectives that ran beside the steps' own work, on a stream of their own.
Seconds collectives_beside(const StepStats& steps);

}  // namespace stepwatch::detail
