#include "diagnosis/explain/device_use.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

// Of the time in launches. It is low because torch's backward pass has a thread of its own.
constexpr double kLeastCpuShare = 0.2;
constexpr double kLeastFallOfBacklog = 0.1;  // of a rise

MeanStep mean_of(const TimeSplit& time, std::uint64_t steps, const PathList& paths) {
  StepRow row;
  row.count = steps;
  row.total_ns = row.unattributed_ns = time.ns;
  for (const Share& share : time.split) {
    const PathEntry& entry = paths.at(share.path);
    (entry.kind == PathKind::gap ? row.gaps : row.split).push_back(share);
    if (entry.kind != PathKind::gap && entry.parent == kRootPath)
      row.unattributed_ns = minus_or_zero(row.unattributed_ns, share.ns);
  }
  return {row, paths};
}

TimeByPlace places_of(const TimeSplit& time, double steps, const PathList& paths) {
  TimeByPlace places;
  places.add(time.split, paths, steps);
  const double unnamed = (to_seconds(time.ns).count() / steps) - places.seconds();
  if (unnamed > 0) places.places[{}] = unnamed;
  return places;
}

TimeByPlace outside_stages(const MeanStep& step) {
  TimeByPlace rest;
  for (const auto& [key, part] : step.parts) {
    if (part.stage != Stage::other || key != outermost(key)) continue;
    rest.places[key] += part.seconds;
    if (is_gap(key)) rest.places[{}] -= part.seconds;
  }
  return rest;
}

}  // namespace

std::optional<DeviceUse> DeviceUse::of(const StepRow& sum, const PathList& paths) {
  if (!sum.is_on_timeline()) return std::nullopt;
  const DeviceTimeline& timeline = *sum.timeline;
  const auto steps = static_cast<double>(sum.count);
  const auto each = [steps](std::uint64_t ns) { return to_seconds(ns).count() / steps; };
  return DeviceUse{.host = mean_of(timeline.host, sum.count, paths),
                   .idle = mean_of(timeline.idle, sum.count, paths),
                   .launching = mean_of(timeline.launching, sum.count, paths),
                   .waits = places_of(timeline.waits, steps, paths),
                   .drains = places_of(timeline.drains, steps, paths),
                   .maybe_waiting = each(timeline.maybe_waiting_ns),
                   .behind = each(timeline.behind_ns),
                   .cpu = each(timeline.cpu_ns)};
}

void DeviceUse::add(const DeviceUse& other, double weight) {
  for (const auto part : {&DeviceUse::host, &DeviceUse::idle, &DeviceUse::launching})
    (this->*part).add(other.*part, weight);
  for (const auto part : {&DeviceUse::waits, &DeviceUse::drains}) {
    for (const auto& [place, seconds] : (other.*part).places)
      (this->*part).places[place] += weight * seconds;
  }
  for (const auto part : {&DeviceUse::maybe_waiting, &DeviceUse::behind, &DeviceUse::cpu})
    this->*part += weight * other.*part;
}

bool DeviceUse::is_launching(double step_s) const {
  const bool is_most = launching.seconds >= (step_s - idle.seconds) / 2;
  if (cpu == 0) return is_most || maybe_waiting < launching.seconds / 2;
  // Automatic recording, which alone has gaps, puts a section round each wait that it sees.
  const bool sees_waits =
      std::ranges::any_of(host.parts, [](const auto& part) { return is_gap(part.first); });
  return is_most && (sees_waits || cpu >= kLeastCpuShare * launching.seconds);
}

TimeByPlace DeviceUse::idle_elsewhere() const { return outside_stages(idle); }

TimeByPlace DeviceUse::host_work() const {
  TimeByPlace work = outside_stages(host);
  for (const auto& [place, seconds] : waits.places) {
    if (const auto own = work.places.find(outermost(place)); own != work.places.end())
      own->second -= seconds;
  }
  return work;
}

TimeByPlace DeviceUse::possible_waits() const {
  TimeByPlace possible;
  for (const auto& [place, seconds] : drains.places) {
    // A wait in a gap would have had its own section.
    const bool is_host_work =
        is_gap(place) || std::ranges::any_of(place, [](const std::string& name) {
          return stage_by_name(name) != Stage::other && !names_transfer(name);
        });
    // Launches that are slower than their kernels use up a backlog too.
    const auto launched = launching.parts.find(outermost(place));
    const bool is_launches = !place.empty() && launched != launching.parts.end() &&
                             launched->second.seconds > seconds / 4;
    if (!is_host_work && !is_launches) possible.places[place] += seconds;
  }
  return possible;
}

std::optional<double> device_share_of_rise(const StepRow& before, const StepRow& after,
                                           const PathList& paths, double scale) {
  const std::optional<DeviceUse> earlier = DeviceUse::of(before, paths);
  const std::optional<DeviceUse> later = DeviceUse::of(after, paths);
  if (!earlier || !later) return std::nullopt;
  const auto rise_of = [scale](double from, double to) { return to - (scale * from); };
  const double step_s = MeanStep(after, paths).own_seconds();
  const double rise = rise_of(MeanStep(before, paths).own_seconds(), step_s);
  if (rise <= 0) return std::nullopt;
  // A slower device is never less behind.
  if (rise_of(earlier->behind, later->behind) < -kLeastFallOfBacklog * rise) return 0;
  const double launching =
      rise_of(earlier->launching.own_seconds(), later->launching.own_seconds());
  if (launching > rise / 4 && !later->is_launching(step_s)) return std::nullopt;
  const double idle = rise_of(earlier->idle.own_seconds(), later->idle.own_seconds());
  return std::clamp(1 - ((idle + launching) / rise), 0.0, 1.0);
}

bool only_lacked_backlog(const StepRow& usual, const StepRow& step, const PathList& paths,
                         const Attribution& cause) {
  const std::optional<DeviceUse> before = DeviceUse::of(usual, paths);
  const std::optional<DeviceUse> after = DeviceUse::of(step, paths);
  if (!before || !after || after->behind - before->behind > cause.rise / 2) return false;
  const auto work_of = [](const DeviceUse& use) { return use.host.seconds - use.waits.seconds(); };
  return work_of(*after) - work_of(*before) < cause.rise / 2;
}

}  // namespace stepwatch::detail
