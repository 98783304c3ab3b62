#include "device/retiming.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/sums.hpp"
#include "data/steps/stage.hpp"

namespace stepwatch::detail {
namespace {

// Even an idle device passes an event some microseconds after it was recorded.
constexpr std::int64_t kLeastBacklogNs = 50'000;
constexpr std::int64_t kRoundingOfBacklogNs = 2'000;
// A device that waits for each launch still has the last kernels to run at a section's end.
constexpr double kLeastBacklogShare = 0.15;
// How soon after the device has finished a host that waited for it goes on.
constexpr std::int64_t kWakingNs = 300'000;
constexpr std::int64_t kWakingParts = 20;  // or one in so many of the wait

bool is_backlog(std::int64_t backlog, std::int64_t of) {
  return backlog >= kLeastBacklogNs &&
         static_cast<double>(backlog) >= kLeastBacklogShare * static_cast<double>(of);
}

std::uint64_t not_negative(std::int64_t ns) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(ns, 0));
}

void add_share(TimeSplit& into, PathId path, std::int64_t ns) {
  if (ns <= 0 || path == kRootPath) return;
  const Share share{.path = path, .ns = not_negative(ns), .calls = 0};
  merge_shares(into.split, {&share, 1});
}

}  // namespace

Retimer::Exposure Retimer::Exposure::times(double factor) const {
  const auto scaled = [factor](std::int64_t ns) {
    return static_cast<std::int64_t>(static_cast<double>(ns) * factor);
  };
  return {.all = scaled(all), .idle = scaled(idle), .launching = scaled(launching)};
}

void Retimer::learn_new_paths() {
  sums_.resize(paths_.size());
  while (meanings_.size() < paths_.size()) {
    const Path names = names_of(paths_, static_cast<PathId>(meanings_.size()));
    meanings_.push_back({.is_input = stage_of(names) == Stage::input,
                         .moves_data = moves_data(names),
                         .is_rollout = loop_role_of(names) == LoopRole::rollout,
                         .computes = names_computation(names),
                         .is_evaluation = stage_of(names) == Stage::eval});
  }
}

std::uint64_t Retimer::rollout_ns(const StepRow& row) const {
  std::uint64_t ns = 0;
  for (const Share& share : row.split) ns += meanings_[share.path].is_rollout ? share.ns : 0;
  return ns;
}

Retimer::Sums& Retimer::sums_of(PathId path) {
  Sums& sums = sums_[path];
  if (!sums.is_used) used_.push_back(path);
  sums.is_used = true;
  return sums;
}

// Calls come nearly in order, so it is mostly just after the last one found.
std::size_t Retimer::segment_at(std::int64_t moment) {
  for (int tries = 0; tries < 3 && last_found_ < segments_.size(); ++tries, ++last_found_) {
    const Segment& segment = segments_[last_found_];
    if (moment < segment.start) break;
    if (moment <= segment.end) return last_found_;
  }
  const auto found =
      std::ranges::lower_bound(segments_.begin(), segments_.end() - 1, moment, {}, &Segment::end);
  return last_found_ = static_cast<std::size_t>(found - segments_.begin());
}

Retimer::Exposure Retimer::exposure_until(std::int64_t moment) {
  return segments_[segment_at(moment)].exposure_until(moment);
}

void Retimer::cut_into_segments(const TimedStretch& stretch) {
  segments_.clear();
  std::int64_t start = stretch.start;
  std::int64_t device_start = stretch.device_start;
  const auto end_at = [&](std::int64_t recorded, std::int64_t passed, PathId launched_in) {
    Segment& segment = segments_.emplace_back();
    segment.start = start;
    segment.device_start = device_start;
    segment.end = start = std::clamp(recorded, start, stretch.end);
    segment.device_end = device_start = std::max({passed, start, device_start});
    segment.launched_in = launched_in;
    segment.launches_from = open_.empty() ? segment.end : segment.start;
    segment.moves_data = !open_.empty() && meanings_[open_.back()].moves_data;
  };
  bool has_sections = !open_.empty();
  for (const PassedMark& mark : stretch.marks) {
    const bool begins = mark.kind == Mark::Kind::section_begin;
    end_at(mark.recorded, mark.passed, begins ? paths_[mark.path].parent : mark.path);
    if (mark.kind == Mark::Kind::stretch_end) continue;
    has_sections = true;
    if (mark.kind == Mark::Kind::tracked) continue;
    if (begins) {
      open_.push_back(mark.path);
      for (PathId path = mark.path; path != kRootPath && !sums_[path].is_timed;
           path = paths_[path].parent)
        sums_of(path).is_timed = true;
    } else if (const auto own = std::ranges::find(open_, mark.path); own != open_.end()) {
      open_.erase(own);
    }
  }
  end_at(stretch.end, 0, kRootPath);
  // With nothing to say where work is launched, it may be anywhere.
  for (std::size_t at = 0; !has_sections && at < segments_.size(); ++at)
    segments_[at].launches_from = stretch.start;
}

void Retimer::classify_segments(const TimedStretch& stretch, DeviceTimeline& timeline) {
  // Tracked work is taken to be launched at its marks, and nowhere else.
  const bool is_tracked =
      std::ranges::count(stretch.marks, Mark::Kind::tracked, &PassedMark::kind) > 0;
  for (const HostCall& call : stretch.calls) {
    if (is_tracked || !meanings_[call.path].computes || sums_[call.path].is_timed) continue;
    const std::size_t first = segment_at(call.start);
    for (std::size_t at = segment_at(call.end) + 1; at > first; --at) {
      std::int64_t& from = segments_[at - 1].launches_from;
      from = std::min(from, call.start);
    }
  }
  Exposure sum;
  for (Segment& segment : segments_) {
    const std::int64_t backlog = segment.backlog_at_end();
    const std::int64_t length =
        std::max(segment.device_end - segment.device_start, segment.end - segment.start);
    const bool is_busy = segment.moves_data || is_backlog(backlog, length);
    // Work that nothing was known to launch may have been launched anywhere.
    if (is_busy && segment.launches_from >= segment.end) segment.launches_from = segment.start;
    segment.launches_from = std::clamp(segment.launches_from, segment.exposed_from(), segment.end);
    segment.is_launching = !is_busy;
    segment.before = sum;
    sum = segment.exposure_until(segment.end);
    if (segment.is_launching && backlog <= kRoundingOfBacklogNs)
      timeline.maybe_waiting_ns += not_negative(segment.end - segment.launches_from);
  }
  sums_of(kRootPath).exposure = sum;
}

void Retimer::place_calls(const TimedStretch& stretch) {
  for (const auto* shares : {&stretch.row.split, &stretch.row.gaps}) {
    for (const Share& share : *shares) sums_of(share.path).host = share;
  }
  for (const HostCall& call : stretch.calls) {
    Sums& sums = sums_[call.path];
    const std::int64_t start = std::max(call.start, stretch.start);
    const std::int64_t end = std::min(call.end, stretch.end);
    if (sums.host.ns == 0 || end <= start) continue;
    sums.placed += end - start;
    sums.exposure -= exposure_until(start);
    sums.exposure += exposure_until(end);
  }
}

// Time that was added, or whose calls are no longer known, has no place. It is given the exposed
// time that nothing else in its parent accounts for.
void Retimer::share_out_unplaced_time() {
  std::ranges::sort(used_);
  const auto unplaced = [](const Sums& sums) {
    return static_cast<std::int64_t>(sums.host.ns) - sums.placed;
  };
  for (const PathId path : used_) {
    if (path == kRootPath) continue;
    Sums& sums = sums_[path];
    // A gap's call also spans the program's own sections in it.
    if (unplaced(sums) < 0) {
      const double excess = static_cast<double>(unplaced(sums)) / static_cast<double>(sums.placed);
      sums.exposure += sums.exposure.times(excess);
      sums.placed += unplaced(sums);
    }
    Sums& parent = sums_[paths_[path].parent];
    parent.of_children += sums.exposure;
    parent.unplaced_in_children += unplaced(sums);
  }
  for (const PathId path : used_) {
    Sums& sums = sums_[path];
    if (path == kRootPath || unplaced(sums) == 0) continue;
    const Sums& parent = sums_[paths_[path].parent];
    Exposure spare = parent.exposure;
    spare -= parent.of_children;
    if (spare.all <= 0) continue;
    sums.exposure +=
        spare.times(static_cast<double>(unplaced(sums)) /
                    static_cast<double>(std::max(spare.all, parent.unplaced_in_children)));
  }
}

// Whatever else happens between the same two marks, a wait for input launches nothing.
void Retimer::count_input_as_idle() {
  for (const PathId input : used_) {
    if (!meanings_[input].is_input || sums_[input].is_timed) continue;
    const Exposure own = sums_[input].exposure;
    const Exposure change{.all = 0, .idle = own.all - own.idle, .launching = -own.launching};
    for (PathId path = input;; path = paths_[path].parent) {
      sums_[path].exposure += change;
      if (path == kRootPath) break;
    }
  }
}

void Retimer::credit_backlogs(const TimedStretch& stretch, DeviceTimeline& timeline) {
  // Automatic recording gives some phases the time between its sections only afterwards.
  const auto launches_through = [&](PathId path, std::int64_t ns, const Segment& segment) {
    const Meaning& meaning = meanings_[path];
    return (meaning.computes || meaning.is_rollout || meaning.is_evaluation) &&
           paths_[path].parent == kRootPath && 4 * ns > segment.end - segment.start;
  };
  const auto place_of = [&](const Segment& segment) {
    // A stream that goes on just as a copy or a collective beside it ends has waited for that.
    for (const PassedMark& moved : stretch.moved_beside) {
      if (std::abs(moved.passed - segment.device_end) <=
          std::max(kLeastBacklogNs, segment.behind() / kWakingParts))
        return moved.path;
    }
    PathId longest = untimed_;
    std::int64_t most = -1;
    for (const HostCall& call : stretch.calls) {
      const std::int64_t ns = std::min(call.end, segment.end) - std::max(call.start, segment.start);
      if (ns > std::max<std::int64_t>(most, 0) &&
          (is_gap(call.path) || launches_through(call.path, ns, segment))) {
        longest = call.path;
        most = ns;
      }
    }
    return longest;
  };
  const std::int64_t whole = segments_.back().device_end - stretch.device_start;
  for (const Segment& segment : segments_) {
    const std::int64_t backlog = segment.device_start - segment.start;
    // A hundredth of the stretch keeps them few.
    if (backlog >= std::max(kLeastBacklogNs, whole / 100) &&
        !is_backlog(segment.backlog_at_end(), backlog))
      note_drain(segment, stretch, timeline);

    const std::int64_t behind = segment.behind();
    if (behind <= 0) continue;
    timeline.behind_ns += not_negative(behind);
    PathId path = segment.launched_in;
    if (path == kRootPath && behind >= kLeastBacklogNs) path = place_of(segment);
    for (; path != kRootPath; path = paths_[path].parent) sums_of(path).behind += behind;
  }
}

// The backlog ran out in this segment. If the host went on just then, it had been waiting.
void Retimer::note_drain(const Segment& segment, const TimedStretch& stretch,
                         DeviceTimeline& timeline) {
  const std::int64_t backlog = segment.device_start - segment.start;
  const std::int64_t waking = std::min(std::max(kWakingNs, backlog / kWakingParts), backlog / 4);
  const std::int64_t drained = std::min(segment.device_start, segment.end);
  const std::int64_t shortly_before = drained - (waking / 4);
  std::int64_t since = segment.start;
  std::int64_t until = segment.end;
  PathId place = kRootPath;
  for (const HostCall& call : stretch.calls) {
    for (const std::int64_t moment : {call.start, call.end}) {
      if (moment <= shortly_before) since = std::max(since, moment);
      if (moment > shortly_before) until = std::min(until, moment);
    }
    // A child's number is higher than its parent's, and a gap is outside every section.
    const bool is_inner =
        place == kRootPath || (!is_gap(call.path) && (is_gap(place) || call.path > place));
    if (call.start <= shortly_before && call.end > shortly_before && is_inner) place = call.path;
  }
  const bool is_wait = std::abs(until - segment.device_start) <= waking;
  if (!is_wait && segment.device_start > segment.end) return;
  TimeSplit& into = is_wait ? timeline.waits : timeline.drains;
  into.ns += not_negative(drained - since);
  add_share(into, place, drained - since);
}

void Retimer::fill(StepRow& row) {
  DeviceTimeline& timeline = *row.timeline;
  std::ranges::sort(used_);
  std::uint64_t covered_ns = 0;
  for (const PathId path : used_) {
    const Sums sums = std::exchange(sums_[path], {});
    sums_[paths_[path].parent] = {};
    if (path == kRootPath) {
      timeline.idle.ns = not_negative(sums.exposure.idle);
      timeline.launching.ns = not_negative(sums.exposure.launching);
      continue;
    }
    const Share share{.path = path,
                      .ns = not_negative(sums.exposure.all + sums.behind),
                      .calls = sums.host.calls};
    if (share.ns == 0 && sums.host.path == kRootPath) continue;
    (is_gap(path) ? row.gaps : row.split).push_back(share);
    if (!is_gap(path) && paths_[path].parent == kRootPath) covered_ns += share.ns;
    if (sums.exposure.idle > 0)
      timeline.idle.split.push_back({.path = path, .ns = not_negative(sums.exposure.idle)});
    if (sums.exposure.launching > 0) {
      timeline.launching.split.push_back(
          {.path = path, .ns = not_negative(sums.exposure.launching)});
    }
  }
  used_.clear();
  row.unattributed_ns = minus_or_zero(row.total_ns, covered_ns);
  row.overlap_ns = minus_or_zero(covered_ns, row.total_ns);
  timeline.maybe_waiting_ns = std::min(timeline.maybe_waiting_ns, timeline.launching.ns);
}

bool Retimer::shows_device_work(const TimedStretch& stretch) const {
  return !open_.empty() || stretch.device_start - stretch.start >= kLeastBacklogNs ||
         std::ranges::any_of(stretch.marks, [](const PassedMark& mark) {
           return mark.kind != Mark::Kind::stretch_end ||
                  mark.passed - mark.recorded >= kLeastBacklogNs;
         });
}

StepRow Retimer::retime(const TimedStretch& stretch) {
  learn_new_paths();
  StepRow row;
  row.count = 1;
  DeviceTimeline& timeline = row.timeline.emplace() = DeviceTimeline::of_host(stretch.row);
  timeline.steps = 1;
  cut_into_segments(stretch);
  classify_segments(stretch, timeline);
  place_calls(stretch);
  share_out_unplaced_time();
  count_input_as_idle();
  credit_backlogs(stretch, timeline);
  row.start_ns = not_negative(stretch.device_start);
  row.total_ns = not_negative(segments_.back().device_end - stretch.device_start);
  fill(row);
  return row;
}

}  // namespace stepwatch::detail
