// OPEN: what a process was doing at a flush. It ends each flush.
#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"

namespace stepwatch::detail {
namespace {

constexpr auto kStatusFields = [](auto& io, auto& status) {
  io(status.unix_s, status.now_ns, status.ended);
  io.list(status.open,
          [&](auto& open) { io(open.path, open.thread, open.count, open.mean_age_ns); });
  if (io.at_end()) return;
  io.optional(status.step, [&](auto& step) {
    io(step.age_ns, step.thread, step.between_loops, step.stall_after_ns);
    if (!io.at_end()) io(step.is_first, step.excluded, step.is_under_way, step.quiet_ns);
  });
  if (!io.at_end()) io(status.peak_memory.resident, status.peak_memory.gpu);
  if (status.step && !io.at_end()) io(status.step->pending_before);
};

Payloads write_status(const Flush& flush, WriteHistory& /*history*/) {
  return {encode(kStatusFields, flush.status)};
}

void read_status(std::string_view payload, RunFile& file, const RunVisitor& visit) {
  file.status = decode<Status>(kStatusFields, payload, file.paths);
  if (visit.status) visit.status(*file.status);
}

}  // namespace

constexpr ChunkKind kStatusChunk{"OPEN", write_status, read_status, KeepLatest{}};

}  // namespace stepwatch::detail
