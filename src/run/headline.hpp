// The figures that a report opens with.
#pragma once

#include <span>
#include <stepwatch/run.hpp>

#include "run/read/process_reader.hpp"

namespace stepwatch::detail {

// `readers` are in the order of the run's processes.
Headline headline_of(const Run& run, std::span<const ProcessReader* const> readers);

}  // namespace stepwatch::detail
