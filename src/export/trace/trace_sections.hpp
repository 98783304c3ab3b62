// The sections of one process's saved traces, as the tracks of its threads and streams.
#pragma once

#include <cstddef>
#include <stepwatch/run.hpp>
#include <vector>

#include "export/trace/trace_writer.hpp"

namespace stepwatch::detail {

// Where a process is in the trace.
struct TracedProcess {
  const Process* process = nullptr;
  std::uint64_t number = 0;
  TraceNs zero = 0;  // of its clock
};

// An event that several traces hold is written once. Gives how many were written.
std::size_t write_trace_sections(TraceWriter& writer, const TracedProcess& traced,
                                 const std::vector<Trace>& traces);

}  // namespace stepwatch::detail
