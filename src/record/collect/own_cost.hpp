// An estimate of what recording costs the job.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/seconds.hpp>

namespace stepwatch::detail {

// Of one section, from the measured cost of reading the clock. Device events are not in it.
double section_cost_ns(bool from_python);

// What Python's `with` adds to it, as the package measures at its import.
STEPWATCH_API void set_python_cost(Seconds cost) noexcept;

}  // namespace stepwatch::detail
