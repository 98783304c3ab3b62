// The sums of a process's steady steps: all its steps, less those that were not steady.
#pragma once

#include <optional>

#include "data/recorded_totals.hpp"

namespace stepwatch::detail {

// Only the steps and their device time. Absent when none is steady, or when the totals are from a
// file that does not say which are.
std::optional<RecordedTotals> steady_totals(const RecordedTotals& all, const PathList& paths);

}  // namespace stepwatch::detail
