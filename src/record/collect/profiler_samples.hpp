// One profiler's samples since it was cleared, and what only the threads' own trees can tell.
#pragma once

#include <cstdint>
#include <map>

#include "data/profile/profile_sums.hpp"
#include "data/recorded_totals.hpp"
#include "record/tree_node.hpp"

namespace stepwatch::detail {

class ProfilerSamples {
 public:
  // `slots` gets what this profiler's call took from the own time of another's operation.
  static void add(std::map<Slot, ProfilerSamples>& slots, std::uint64_t thread,
                  const TreeNode& node, const DurationStats& added, std::uint64_t cost_ns);
  void retire(std::uint64_t thread);

  // Both are as if no other profiler had recorded.
  [[nodiscard]] RecordedTotals recorded() const;
  void skip_other_profilers(PathList& paths) const;

  [[nodiscard]] ThreadFigures thread_figures() const;

 private:
  struct ThreadTime {
    std::int64_t inside_ns = 0;
    std::int64_t outside_ns = 0;

    void add_to(ThreadFigures& figures) const;
  };

  void add_own_time(std::uint64_t thread, const TreeNode& node, std::int64_t ns);
  void correct_own_time(std::uint64_t thread, const TreeNode& node, std::int64_t ns);

  RecordedTotals recorded_;
  std::map<PathId, std::int64_t> corrections_ns_;
  std::map<PathId, PathId> own_parents_;  // where the parent is another profiler's
  std::map<std::uint64_t, ThreadTime> living_;
  ThreadFigures retired_;
};

using SamplesBySlot = std::map<Slot, ProfilerSamples>;

}  // namespace stepwatch::detail
