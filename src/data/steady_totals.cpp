#include "data/steady_totals.hpp"

#include <algorithm>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "data/steps/stage.hpp"

namespace stepwatch::detail {
namespace {

void subtract(std::uint64_t& amount, std::uint64_t part) { amount = minus_or_zero(amount, part); }

void subtract(Shares& shares, const Shares& part) {
  for (const Share& less : part) {
    const auto own = std::ranges::lower_bound(shares, less.path, {}, &Share::path);
    if (own == shares.end() || own->path != less.path) continue;
    subtract(own->ns, less.ns);
    subtract(own->calls, less.calls);
  }
  std::erase_if(shares, [](const Share& share) { return share.ns == 0 && share.calls == 0; });
}

void subtract(StepRow& sum, const StepRow& part) {
  for (const auto amount :
       {&StepRow::count, &StepRow::total_ns, &StepRow::unattributed_ns, &StepRow::overlap_ns})
    subtract(sum.*amount, part.*amount);
  for (const auto shares : {&StepRow::split, &StepRow::gaps}) subtract(sum.*shares, part.*shares);
  if (!sum.timeline) return;
  const DeviceTimeline less = part.timeline ? *part.timeline : DeviceTimeline::of_host(part);
  DeviceTimeline& timeline = *sum.timeline;
  for (const auto amount : DeviceTimeline::kAmounts) subtract(timeline.*amount, less.*amount);
  for (const auto each : DeviceTimeline::kSplits) {
    subtract((timeline.*each).ns, (less.*each).ns);
    subtract((timeline.*each).split, (less.*each).split);
  }
}

void subtract(DeviceSplit& sum, const DeviceSplit& part) {
  subtract(sum.shares, part.shares);
  for (const auto& [stream, ns] : part.timed_ns) subtract(sum.timed_ns[stream], ns);
}

bool is_rollout_path(PathId path, const PathList& paths) {
  return loop_role_of(names_of(paths, path)) == LoopRole::rollout;
}

// Adds that `fraction` of the rollouts in `from`, to the sections inside and round them too.
void add_rollouts(Shares& into, const Shares& from, double fraction, const PathList& paths) {
  for (const Share& share : from) {
    if (!is_in_rollout(names_of(paths, share.path))) continue;
    Share part{.path = share.path, .ns = to_ns(to_seconds(share.ns) * fraction)};
    const bool is_outermost = is_rollout_path(share.path, paths);
    do {
      merge_shares(into, {&part, 1});
      part.path = paths[part.path].parent;
    } while (is_outermost && part.path != kRootPath);
  }
}

// A rollout in the warm-up may serve steady steps too. They bear as much of it here as they do in
// their rates: see RolloutShare.
void bear_rollouts(RecordedTotals& steady, const RecordedTotals& all, const PathList& paths) {
  const StepRow& unsteady = all.steps.unsteady.sum;
  std::uint64_t rollouts_ns = 0;
  for (const Share& share : unsteady.split)
    accumulate(rollouts_ns, is_rollout_path(share.path, paths) ? share.ns : 0);
  const std::uint64_t borne_ns =
      std::min(minus_or_zero(all.rate_windows.run.wall_ns, steady.steps.wall_ns), rollouts_ns);
  if (borne_ns == 0) return;
  const double fraction = static_cast<double>(borne_ns) / static_cast<double>(rollouts_ns);
  add_rollouts(steady.steps.sum.split, unsteady.split, fraction, paths);
  add_rollouts(steady.device.in_steps.shares, all.device.in_unsteady_steps.shares, fraction, paths);
  accumulate(steady.steps.durations.total_ns, borne_ns);
}

}  // namespace

std::optional<RecordedTotals> steady_totals(const RecordedTotals& all, const PathList& paths) {
  const StepSubtotal& unsteady = all.steps.unsteady;
  const StepRange& rated = all.rate_windows.run;
  const bool is_told = unsteady.durations.count > 0 || rated.steps == all.steps.durations.count;
  if (!is_told || unsteady.durations.count >= all.steps.durations.count) return std::nullopt;

  RecordedTotals steady;
  steady.steps.durations = all.steps.durations.since(unsteady.durations);
  steady.steps.sum = all.steps.sum;
  subtract(steady.steps.sum, unsteady.sum);
  steady.steps.sum.work = rated.work;
  steady.steps.wall_ns = minus_or_zero(all.steps.wall_ns, unsteady.wall_ns);
  steady.device.in_steps = all.device.in_steps;
  subtract(steady.device.in_steps, all.device.in_unsteady_steps);
  // The excess is not kept by step, so this is the least that it can be.
  steady.step_excess_ns = minus_or_zero(all.step_excess_ns, unsteady.sum.overlap_ns);
  bear_rollouts(steady, all, paths);
  return steady;
}

}  // namespace stepwatch::detail
