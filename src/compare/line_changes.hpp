// The lines of Python code whose time differs between two runs.
#pragma once

#include "compare/comparison_findings.hpp"

namespace stepwatch::detail {

// Sets `code`, `code_unit` and each run's `stack_samples`, and names the line in the `cause`.
// `comparison` has its other figures.
void compare_code(RunComparison& comparison, const ComparedSide& baseline,
                  const ComparedSide& candidate);

}  // namespace stepwatch::detail
