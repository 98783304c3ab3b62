#include "data/steps/step_rows.hpp"

#include <algorithm>
#include <utility>

#include "base/lists.hpp"
#include "base/sums.hpp"

namespace stepwatch::detail {

namespace {

void add_share(Share& sum, const Share& share) {
  accumulate(sum.ns, share.ns);
  accumulate(sum.calls, share.calls);
}

[[gnu::noinline]] void merge_unlike_shares(Shares& into, std::span<const Share> from) {
  merge_sorted(into, from, &Share::path, add_share);
}

// Most of a row's lists are empty, and the others have the same paths step after step.
[[gnu::always_inline]] inline void merge_alike_shares(Shares& into, std::span<const Share> from) {
  if (from.empty()) return;
  const Share* own = from.data();
  for (Share& sum : std::span(into).first(std::min(into.size(), from.size()))) {
    if (sum.path != own->path) break;
    add_share(sum, *own++);
  }
  const auto alike = static_cast<std::size_t>(own - from.data());
  if (alike < from.size()) merge_unlike_shares(into, from.subspan(alike));
}

}  // namespace

void merge(Work& into, const Work& from) {
#pragma GCC unroll 16
  for (const WorkField& field : kWorkFields) {
    if (const auto& amount = from.*field.member)
      into.*field.member = (into.*field.member).value_or(0) + *amount;
  }
}

void merge_shares(Shares& into, std::span<const Share> from) { merge_alike_shares(into, from); }

void TimeSplit::merge(const TimeSplit& other) {
  accumulate(ns, other.ns);
  merge_shares(split, other.split);
}

DeviceTimeline DeviceTimeline::of_host(const StepRow& row) {
  DeviceTimeline timeline;
  timeline.host_start_ns = row.start_ns;
  timeline.host = {.ns = row.total_ns, .split = row.split};
  merge_shares(timeline.host.split, row.gaps);
  timeline.host_pause = row.pause;
  return timeline;
}

void DeviceTimeline::merge(const DeviceTimeline& later) {
  host_start_ns = std::min(host_start_ns, later.host_start_ns);
  for (const auto part : kSplits) (this->*part).merge(later.*part);
  for (const auto amount : kAmounts) accumulate(this->*amount, later.*amount);
}

TimeSplit as_pause(StepRow skipped, bool between_loops) {
  std::uint64_t named_ns = skipped.total_ns - skipped.unattributed_ns;
  for (const Share& gap : skipped.gaps) accumulate(named_ns, gap.ns);
  merge_shares(skipped.split, skipped.gaps);
  return {.ns = between_loops ? std::min(skipped.total_ns, named_ns) : skipped.total_ns,
          .split = std::move(skipped.split)};
}

void OutsideSteps::merge(const OutsideSteps& other) {
  accumulate(idle_ns, other.idle_ns);
  accumulate(quiet_start_ns, other.quiet_start_ns);
  merge_shares(gaps, other.gaps);
  merge_shares(setup, other.setup);
}

void StepRow::merge(const StepRow& later) {
  if (later.count == 0) return;
  if (count == 0) {
    *this = later;
    return;
  }
  if (later.timeline && !timeline) timeline.emplace() = DeviceTimeline::of_host(*this);
  if (timeline) timeline->merge(later.timeline ? *later.timeline : DeviceTimeline::of_host(later));
  merge_alike_shares(split, later.split);
  merge_alike_shares(device, later.device);
  merge_alike_shares(gaps, later.gaps);
  if (!later.pause.empty()) pause.merge(later.pause);
  excluded = excluded && later.excluded;
  is_pending = is_pending && later.is_pending;
  accumulate(count, later.count);
  accumulate(total_ns, later.total_ns);
  accumulate(unattributed_ns, later.unattributed_ns);
  accumulate(overlap_ns, later.overlap_ns);
  start_ns = std::min(start_ns, later.start_ns);
  if (later.slowest_ns > slowest_ns) {
    slowest_ns = later.slowest_ns;
    slowest_index = later.slowest_index;
  }
  detail::merge(work, later.work);
}

void StepRow::add_part(StepRow later) {
  if (count == 0) {
    *this = std::move(later);
    return;
  }
  const bool is_excluded = excluded || later.excluded;
  merge(later);
  count = 1;
  excluded = is_excluded;
  if (timeline) timeline->steps = 1;
}

std::size_t StepRow::bytes() const {
  std::size_t shares = 0;
  for_each_split(*this, [&](const Shares& each) { shares += each.size(); });
  return sizeof *this + (timeline ? sizeof *timeline : 0) + (shares * sizeof(Share));
}

void StepSubtotal::add(const StepRow& row, std::uint64_t own_wall_ns) {
  durations.add(row.total_ns, 0);
  sum.merge(row);
  accumulate(wall_ns, own_wall_ns);
}

void StepSubtotal::merge(const StepSubtotal& later) {
  durations.merge(later.durations);
  sum.merge(later.sum);
  accumulate(wall_ns, later.wall_ns);
}

void StepTotals::merge(const StepTotals& later) {
  pending.merge(later.pending);
  detail::merge(pending_work, later.pending_work);
  unsteady.merge(later.unsteady);
  durations.merge(later.durations);
  excluded.merge(later.excluded);
  outside.merge(later.outside);
  sum.merge(later.sum);
  accumulate(wall_ns, later.wall_ns);
  end_ns = std::max(end_ns, later.end_ns);
}

void RowBuffer::add(StepRow row) {
  row.count == 0 ? credit(row.index, row.device) : append(std::move(row));
  while (bytes_ > max_bytes_ && rows_.size() > 1) {
    accumulate(steps_to_a_row_, steps_to_a_row_);
    bytes_ = 0;
    for (StepRow& finer : std::exchange(rows_, {})) append(std::move(finer));
  }
}

void RowBuffer::append(StepRow row) {
  if (!rows_.empty() && row.count <= minus_or_zero(steps_to_a_row_, rows_.back().count)) {
    bytes_ -= rows_.back().bytes();
    rows_.back().merge(row);
  } else {
    rows_.push_back(std::move(row));
  }
  bytes_ += rows_.back().bytes();
}

void RowBuffer::credit(std::uint64_t index, std::span<const Share> device) {
  const auto after = std::ranges::upper_bound(rows_, index, {}, &StepRow::index);
  if (after != rows_.begin() && index - std::prev(after)->index < std::prev(after)->count) {
    StepRow& row = *std::prev(after);
    bytes_ -= row.bytes();
    merge_shares(row.device, device);
    bytes_ += row.bytes();
    return;
  }
  if (credits_.empty() || credits_.back().index != index) credits_.emplace_back().index = index;
  merge_shares(credits_.back().device, device);
}

void RowBuffer::merge(RowBuffer later) {
  for (StepRow& late : later.credits_) add(std::move(late));
  for (StepRow& row : later.rows_) add(std::move(row));
}

void add_split(std::map<Path, StepShare>& into, std::span<const Share> host,
               std::span<const Share> device, const PathList& paths) {
  for (const Share& share : host) {
    StepShare& named = into[names_of(paths, share.path)];
    named.time += to_seconds(share.ns);
    named.calls += share.calls;
  }
  for (const Share& share : device) {
    std::optional<Seconds>& time = into[names_of(paths, share.path)].device;
    time = time.value_or(Seconds{}) + to_seconds(share.ns);
  }
}

void add_host_split(std::map<Path, StepShare>& into, const TimeSplit& host, const PathList& paths) {
  for (const Share& share : host.split) {
    if (paths.at(share.path).kind == PathKind::gap) continue;
    std::optional<Seconds>& time = into[names_of(paths, share.path)].host;
    time = time.value_or(Seconds{}) + to_seconds(share.ns);
  }
}

Seconds total_of(const Gaps& gaps) {
  Seconds total{};
  for (const auto& [place, time] : gaps) total += time;
  return total;
}

void add_gaps(Gaps& into, std::span<const Share> gaps, const PathList& paths) {
  for (const Share& gap : gaps) into[paths.at(gap.path).name] += to_seconds(gap.ns);
}

}  // namespace stepwatch::detail
