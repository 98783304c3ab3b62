// Makes findings comparable, joins those that have one cause, and puts them in order.
#pragma once

#include <vector>

#include "diagnosis/explain/explanations.hpp"

namespace stepwatch::detail {

// What every finding's "share_of_loop" is of: the steps after the warm-up, the time between them,
// and stalls that have ended. A server's idle time is left out.
class WholeLoop {
 public:
  explicit WholeLoop(DiagnosedProcesses processes);

  // If it says how many seconds were lost.
  void add_share(Finding& finding) const;
  void set_parts(Bottlenecks& bottlenecks) const;

 private:
  // All are means over the ranks.
  double seconds_ = 0;
  double usual_seconds_ = 0;  // without stalls, and steps that compile
  double steady_steps_ = 0;
  double input_in_evaluation_s_ = 0;
};

std::vector<Finding> one_for_each_cause(std::vector<Diagnosis> all);

// By severity, so that a stall that goes on is first, and then by gain.
void sort_by_gain(std::vector<Finding>& found);

}  // namespace stepwatch::detail
