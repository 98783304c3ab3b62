// Where the Python threads of a job have been lately, and where they were last seen.
#pragma once

#include <map>
#include <set>
#include <stepwatch/run.hpp>
#include <string>
#include <vector>

#include "data/stacks/hotspots.hpp"
#include "diagnosis/detectors.hpp"
#include "diagnosis/explain/stack_kinds.hpp"

namespace stepwatch::detail {

// The threads of one role, over all processes.
struct RecentTimes {
  StackTimes at_work;
  double seconds = 0;  // with the time in which they had no work
};

// The threads that were last seen in one state, at one line.
struct LastPlace {
  ThreadRole role = ThreadRole::other;
  Hotspot at;
  Activity activity = Activity::blocked;
  bool is_idle = false;  // a worker with no batch to make
  std::set<std::string> threads{};
  std::set<int> ranks{};
};

class RecentCode {
 public:
  // Its samples of the last `wanted`. Once it is over, that is the end of its loop.
  void add_recent(const Detectors& detectors, Seconds wanted, bool is_over);
  void add_last_places(const Process& process, const StackSamples& stacks);

  StackTable table;
  RecentTimes stepping;
  RecentTimes workers;
  StackTimes others;  // of the other threads, while they ran
  Seconds span{};     // the longest of a process
  std::map<std::tuple<ThreadRole, std::string, Activity>, LastPlace> last_places;

 private:
  void add_sample(const StackSample& sample, StackKinds& kinds, StackCopier& copier);
};

}  // namespace stepwatch::detail
