// TRAC: the calls of a few steps, from the flight recorder.
#include "base/lists.hpp"
#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"

namespace stepwatch::detail {
namespace {

constexpr auto kTraceHeadingFields = [](auto& io, auto& trace) { io(trace.reason, trace.step); };

constexpr auto kTraceFields = [](auto& io, auto& trace) {
  kTraceHeadingFields(io, trace);
  io.list(trace.steps, [&](auto& step) {
    io(step.index, step.start_ns, step.ns);
    io.flags(step.normal, step.partial);
  });
  io(trace.streams);
  RecentCall before;
  io.list(trace.calls, [&](auto& call) {
    io(call.path);
    if (!io.choice(call.kind, RecentCall::Kind::device)) io.skip_item();
    io.difference(call.thread, before.thread);
    io.difference(call.start_ns, before.start_ns);
    io(call.ns);
    io.require(call.kind != RecentCall::Kind::device || call.thread < trace.streams.size(),
               "a stream is out of range");
    before = call;
  });
  if (io.at_end()) return;
  for (auto& step : trace.steps) io(step.device_start_ns, step.device_ns);
};

Payloads write_traces(const Flush& flush, WriteHistory& /*history*/) {
  return to_vector(flush.delta.observed.traces,
                   [](const RawTrace& trace) { return encode(kTraceFields, trace); });
}

void read_trace(std::string_view payload, RunFile& file, const RunVisitor& visit) {
  if (visit.trace_heading)
    visit.trace_heading(decode<RawTrace>(kTraceHeadingFields, payload, file.paths));
  if (visit.trace) visit.trace(decode<RawTrace>(kTraceFields, payload, file.paths), file.paths);
}

}  // namespace

constexpr ChunkKind kTraceChunk{"TRAC", write_traces, read_trace, KeepNewest{.parts = 8}};

}  // namespace stepwatch::detail
