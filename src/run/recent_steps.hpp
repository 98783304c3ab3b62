// The latest steps of a running job, as the difference between two readings of it.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <stepwatch/run.hpp>

#include "run/ranks.hpp"

namespace stepwatch::detail {

struct RecentSums {
  StepSums all;
  std::map<Path, StepShare> split;
  std::map<int, StepSums> ranks;
  bool is_steady = false;  // only steady steps are in it, as soon as the run has any
};

class RecentSteps {
 public:
  // As near to the run's window of steps as its readings allow. Until a second reading has brought
  // a step, that is the whole run.
  RecentSums update(const Run& run);

 private:
  std::deque<RecentSums> readings_;
};

}  // namespace stepwatch::detail
