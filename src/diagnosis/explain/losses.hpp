// Whether much of a run's wall time was lost, and to what that no finding tells of.
#pragma once

#include <span>
#include <vector>

#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

struct Loss {
  const char* name = "";  // "compilation"
  double seconds = 0;
  const FindingType* type = &kFindings.low_goodput;
  bool is_in_loop = true;
};

struct Losses {
  Goodput goodput;
  bool are_large = false;        // all together
  bool steps_lost_much = false;  // to slowdowns and spikes, however short the run
  std::vector<Loss> untold;      // the largest first; none unless they are large by themselves
};

Losses find_losses(const RunTime& time, DiagnosedProcesses processes,
                   std::span<const Finding> found);

}  // namespace stepwatch::detail
