#include "format/step_stream.hpp"

#include <map>
#include <vector>

namespace stepwatch::detail {
namespace {

RunFile read_rows(const Process& process, const StepVisitor& visit) {
  return read_run_file(process.file, [&](const Chunk& chunk, RunFile& file) {
    if (chunk.type != kStepsChunk) return;
    decode_steps(chunk.payload, file.paths, [&](const StepRow& row) { visit(row, file.paths); });
  });
}

}  // namespace

RunFile stream_steps(const Process& process, bool late_device_time, const StepVisitor& visit) {
  // There are only a few for each flush.
  std::map<std::uint64_t, std::vector<Share>> credits;
  PathList all_paths;  // a credit may be of a path that is saved after its step
  if (late_device_time) {
    all_paths = read_rows(process, [&](const StepRow& row, const PathList& /*paths*/) {
                  if (row.count == 0) merge_shares(credits[row.index], row.device);
                }).paths;
  }
  StepRow whole;
  return read_rows(process, [&](const StepRow& row, const PathList& paths) {
    if (row.count == 0) return;
    whole = row;
    for (auto late = credits.lower_bound(row.index);
         late != credits.end() && late->first - row.index < row.count; ++late)
      merge_shares(whole.device, late->second);
    whole.index += process.first_step;
    whole.slowest_index += process.first_step;
    visit(whole, paths.size() < all_paths.size() ? all_paths : paths);
  });
}

}  // namespace stepwatch::detail
