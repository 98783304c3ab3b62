// The steps that a bottleneck is judged on: those of the report's headline, or in a run with too
// few of those, all that the monitor takes for steady.
#pragma once

#include <cstdint>

#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

class SettledSteps {
 public:
  static constexpr std::uint64_t kFewest = 10;

  void add(const StepRow& row, bool has_compiled);

  [[nodiscard]] const StepRow& sum() const { return in_use().sum; }
  // Without the step in which each section or gap took longest, and so without a one-off.
  [[nodiscard]] StepRow trimmed_sum() const;

 private:
  struct Sums {
    StepRow sum;
    StepRow longest;  // each time on its own

    void add(const StepRow& row);
  };

  [[nodiscard]] const Sums& in_use() const { return late_.sum.count >= kFewest ? late_ : all_; }

  Sums all_;
  Sums late_;
};

}  // namespace stepwatch::detail
