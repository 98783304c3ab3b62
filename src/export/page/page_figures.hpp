// The words and figures of the HTML page, as JSON for python/stepwatch/_report to lay out.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

// `tiles`, with their `basis` and a `flops_note`; `tables`, which are the terminal's.
STEPWATCH_API std::string page_figures(const Snapshot& snapshot);
// Those, and `steps`, the parts of the `goodput` and `rank_tables`.
STEPWATCH_API std::string page_figures(const Run& run);

// The table of figures: for each group, a list of rows.
STEPWATCH_API std::string list_figures();

}  // namespace stepwatch::detail
