// A comparison of two runs in words: what explains the change, and the reasons to doubt it.
#pragma once

#include <optional>
#include <stepwatch/run_comparison.hpp>
#include <vector>

#include "compare/steady_steps.hpp"

namespace stepwatch::detail {

struct ComparedSide {
  const char* name;  // "baseline" or "candidate"
  const Run& run;
  SteadySteps steps;
};

struct Comparability {
  std::set<std::string> incomparable;  // as a Definition's `figure`
  std::optional<Finding> finding;      // when there are any
};

Comparability comparability_of(const Run& baseline, const Run& candidate);

// "+12.3%" for 1.123
std::string format_change(double ratio);

// For a step that is slower or faster. `comparison` has its figures.
std::optional<Finding> cause_of_change(const RunComparison& comparison,
                                       const ComparedSide& baseline, const ComparedSide& candidate);
std::vector<Finding> warnings_about(const RunComparison& comparison, const ComparedSide& baseline,
                                    const ComparedSide& candidate);

}  // namespace stepwatch::detail
