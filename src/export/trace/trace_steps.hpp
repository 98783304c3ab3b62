// All of one process's steps as a track, with counters of their time and work.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "data/steps/step_rows.hpp"
#include "export/trace/trace_sections.hpp"

namespace stepwatch::detail {

class StepTrack {
 public:
  // Beyond `most_slices` steps, a slice is of several. Those in `alone` keep their own, as do
  // spikes.
  StepTrack(TraceWriter& writer, const TracedProcess& traced, const StepStats& of_run,
            std::uint64_t most_slices, std::set<std::uint64_t> alone);

  void add(const StepRow& row, const PathList& paths);
  void finish(const PathList& paths);

 private:
  void write_group(const PathList& paths);
  void write_row(const StepRow& row, const PathList& paths);
  void write_counters(const StepRow& row, const std::map<std::string, Seconds>& split,
                      TraceNs start);

  TraceWriter& writer_;
  TracedProcess traced_;
  std::uint64_t steps_to_a_slice_;
  std::set<std::uint64_t> alone_;
  std::vector<std::string> counted_;  // the sections that have a counter
  std::optional<TraceTrack> track_;
  TraceNs free_from_ = 0;
  TraceNs rounding_ = 0;  // by which the last slice may overrun the next
  std::map<std::string, double> last_counted_;

  // The group that is being gathered, split at its slowest row.
  StepRow before_;
  StepRow slowest_;
  StepRow after_;
};

}  // namespace stepwatch::detail
