#include "run/stepping_times.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

std::uint64_t ns_of_path(const Shares& shares, PathId path) {
  const auto own = std::ranges::lower_bound(shares, path, {}, &Share::path);
  return own != shares.end() && own->path == path ? own->ns : 0;
}

}  // namespace

Shares stepping_times(const RunFile& file) {
  Shares times;
  for (const auto& [key, stats] : file.recorded.sections) {
    if (key.group == kSteppingThreads) times.push_back({.path = key.path, .ns = stats.total_ns});
  }
  const StepTotals& steps = file.recorded.steps;
  if (!steps.sum.timeline) return times;
  const DeviceTimeline& timeline = *steps.sum.timeline;
  // What follows the last step is not retimed, but cannot be longer than the time that is left.
  const std::uint64_t now_ns = file.status ? file.status->now_ns : steps.end_ns;
  const std::uint64_t left_ns =
      minus_or_zero(now_ns, steps.sum.start_ns + steps.wall_ns + steps.sum.pause.ns);
  for (Share& time : times) {
    const auto in = [&](const Shares& shares) { return ns_of_path(shares, time.path); };
    const std::uint64_t setup_ns = in(steps.outside.setup);
    const std::uint64_t later_ns =
        minus_or_zero(time.ns, setup_ns + in(timeline.host.split) + in(timeline.host_pause.split));
    time.ns =
        setup_ns + in(steps.sum.split) + in(steps.sum.pause.split) + std::min(later_ns, left_ns);
  }
  return times;
}

}  // namespace stepwatch::detail
