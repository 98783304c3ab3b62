#include "format/step_stream.hpp"

#include <map>
#include <vector>

namespace stepwatch::detail {

RunFile stream_steps(const Process& process, bool late_device_time, const RowVisitor& visit) {
  // There are only a few for each flush.
  std::map<std::uint64_t, std::vector<Share>> credits;
  PathList all_paths;  // a credit may be of a path that is saved after its step
  const auto take_credit = [&](const StepRow& row, const PathList& /*paths*/) {
    if (row.count == 0) merge_shares(credits[row.index], row.device);
  };
  if (late_device_time) all_paths = read_run_file(process.file, {.row = take_credit}).paths;
  StepRow whole;
  const auto take_step = [&](const StepRow& row, const PathList& paths) {
    if (row.count == 0) return;
    whole = row;
    for (auto late = credits.lower_bound(row.index);
         late != credits.end() && late->first - row.index < row.count; ++late)
      merge_shares(whole.device, late->second);
    whole.index += process.first_step;
    whole.slowest_index += process.first_step;
    visit(whole, paths.size() < all_paths.size() ? all_paths : paths);
  };
  return read_run_file(process.file, {.row = take_step});
}

}  // namespace stepwatch::detail
