// The sum of a process's steady steps, which its bottlenecks are found in.
#pragma once

#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

struct SteadySum {
  StepRow sum;
  StepRow longest;  // each time on its own

  void add(const StepRow& row);
  // Without the step in which each section or gap took longest, and so without a one-off.
  [[nodiscard]] StepRow trimmed_sum() const;
};

}  // namespace stepwatch::detail
