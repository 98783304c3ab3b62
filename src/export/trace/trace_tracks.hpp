// One process's tracks in a trace.
#pragma once

#include <cstddef>
#include <set>
#include <stepwatch/run.hpp>
#include <vector>

#include "export/trace/trace_writer.hpp"
#include "format/run_file.hpp"

namespace stepwatch::detail {

// Where a process is in the trace.
struct TracedProcess {
  const Process* process = nullptr;
  std::uint64_t number = 0;
  TraceNs zero = 0;  // of its clock
};

// Reads its steps from its file, and shows each to `visit` too. Beyond `most_slices` steps, a slice
// is of several. Those in `alone` keep their own, as do spikes.
RunFile write_trace_steps(TraceWriter& writer, const TracedProcess& traced, const StepStats& of_run,
                          std::uint64_t most_slices, const std::set<std::uint64_t>& alone,
                          const std::function<void(const StepRow&)>& visit);

// An event that several traces hold is written once. Gives how many were written.
std::size_t write_trace_sections(TraceWriter& writer, const TracedProcess& traced,
                                 const std::vector<Trace>& traces);

}  // namespace stepwatch::detail
