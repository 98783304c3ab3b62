// The figures that framework callbacks send to a logger.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <map>
#include <optional>
#include <stepwatch/steps.hpp>
#include <string>
#include <utility>

namespace stepwatch::detail {

// Means over the recent steps from index `first` on, and the index to ask from next time.
STEPWATCH_API std::pair<std::uint64_t, std::map<std::string, double>> step_figures(
    const StepSeries& recent, std::uint64_t first, const std::optional<Basis>& basis);

}  // namespace stepwatch::detail
