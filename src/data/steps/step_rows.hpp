// Steps as they are stored: one row a step, or one row for several where space is short.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <stepwatch/detail/duration_stats.hpp>
#include <stepwatch/steps.hpp>
#include <stepwatch/work.hpp>
#include <vector>

#include "base/containers/boxed.hpp"
#include "base/containers/padded_allocator.hpp"
#include "data/figures.hpp"
#include "data/paths.hpp"

namespace stepwatch::detail {

void merge(Work& into, const Work& from);

struct Share {
  PathId path = kRootPath;
  std::uint64_t ns = 0;
  std::uint64_t calls = 0;
};

using Shares = std::vector<Share, PaddedAllocator<Share>>;

// Both are sorted by path.
void merge_shares(Shares& into, std::span<const Share> from);

// Some time, and the sections and gaps that have parts of it.
struct TimeSplit {
  std::uint64_t ns = 0;
  Shares split;

  [[nodiscard]] bool empty() const { return ns == 0 && split.empty(); }
  void merge(const TimeSplit& other);
};

struct StepRow;

// What steps have besides their times, when those are of the device's timeline.
struct DeviceTimeline {
  // With none of the row's steps on it.
  static DeviceTimeline of_host(const StepRow& row);

  std::uint64_t steps = 0;  // of the row's
  std::uint64_t host_start_ns = 0;
  TimeSplit host;       // as the host's clock saw them
  TimeSplit idle;       // the device had no work
  TimeSplit launching;  // it was given work, and had none to spare at the end
  // The host spent these behind a backlog that then ran out. Only the innermost section has a
  // share.
  TimeSplit waits;                     // and it went on just then, as after a synchronising call
  TimeSplit drains;                    // and it went on later
  TimeSplit host_pause;                // the row's pause, as the host's clock saw it
  std::uint64_t maybe_waiting_ns = 0;  // of `launching`: not even the last kernel was left
  std::uint64_t behind_ns = 0;         // the device worked on what the host had left behind
  std::uint64_t cpu_ns = 0;            // of the stepping thread; 0 on a manual clock

  // In the run file's order.
  static constexpr std::array kSplits{&DeviceTimeline::host,      &DeviceTimeline::idle,
                                      &DeviceTimeline::launching, &DeviceTimeline::waits,
                                      &DeviceTimeline::drains,    &DeviceTimeline::host_pause};
  static constexpr std::array kAmounts{&DeviceTimeline::steps, &DeviceTimeline::maybe_waiting_ns,
                                       &DeviceTimeline::behind_ns, &DeviceTimeline::cpu_ns};

  void merge(const DeviceTimeline& later);
};

// With a count of 0 it is a credit: device time that arrived late for the step `index`.
struct StepRow {
  std::uint64_t index = 0;
  std::uint64_t count = 0;
  std::uint64_t start_ns = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t unattributed_ns = 0;
  std::uint64_t overlap_ns = 0;
  std::uint64_t slowest_index = 0;
  std::uint64_t slowest_ns = 0;
  Work work;
  Shares split;
  Shares device;
  Shares gaps{};          // of `unattributed_ns`
  TimeSplit pause{};      // left out before it
  bool excluded = false;  // slowed by stepwatch itself, and so treated as a warm-up
  // Among the first `warmup` steps. A file keeps only their number: see RecordedTotals::is_warmup.
  bool is_warmup = false;
  // The device has not finished it, so it has the host's times, and is excluded.
  bool is_pending = false;
  Boxed<DeviceTimeline> timeline{};

  [[nodiscard]] bool is_on_timeline() const { return timeline && 2 * timeline->steps > count; }

  // The steps of the headline, the rates and the bottlenecks. Most of a merged row have not
  // compiled.
  [[nodiscard]] bool is_steady(bool has_compiled) const {
    return !is_warmup && !excluded && (!has_compiled || count > 1);
  }
  void merge(const StepRow& later);
  // For one step that comes in parts.
  void add_part(StepRow later);
  [[nodiscard]] std::size_t bytes() const;
};

// Calls `visit` with each list of shares that the row has.
template <class Row, class Visit>
void for_each_split(Row& row, Visit visit) {
  for (auto* shares : {&row.split, &row.device, &row.gaps, &row.pause.split}) visit(*shares);
  if (!row.timeline) return;
  for (const auto part : DeviceTimeline::kSplits) visit(((*row.timeline).*part).split);
}

// `skipped` is time that belongs to no step. Between two loops, it is known to hold up training
// only where it has a name.
TimeSplit as_pause(StepRow skipped, bool between_loops);

// What is known of the time outside steps, besides the pauses.
struct OutsideSteps {
  Shares gaps;
  Shares setup;               // the sections before the first step
  std::uint64_t idle_ns = 0;  // a server had no request
  // Before the first step, the process did not run for this long. A server was idle then.
  std::uint64_t quiet_start_ns = 0;

  [[nodiscard]] bool empty() const { return gaps.empty() && setup.empty() && idle_ns == 0; }
  void merge(const OutsideSteps& other);
};

// Some of the steps of a `StepTotals`.
struct StepSubtotal {
  DurationStats durations;
  StepRow sum;  // without device time
  std::uint64_t wall_ns = 0;

  void add(const StepRow& row, std::uint64_t own_wall_ns);
  void merge(const StepSubtotal& later);
};

struct StepTotals {
  DurationStats durations;
  DurationStats excluded;  // of the durations
  OutsideSteps outside;
  StepRow sum;
  std::uint64_t wall_ns = 0;  // covered by at least one step
  std::uint64_t end_ns = 0;
  // Of those, the ones that the device has not finished. They have no wall time.
  DurationStats pending;
  Work pending_work;
  StepSubtotal unsteady;  // they are few, so this costs less than a sum of the steady ones

  void merge(const StepTotals& later);
};

// Holds any number of steps in a fixed space, by doubling the steps to a row when it is full.
class RowBuffer {
 public:
  explicit RowBuffer(std::size_t max_bytes) : max_bytes_(max_bytes) {}

  void add(StepRow row);
  void credit(std::uint64_t index, std::span<const Share> device);
  void merge(RowBuffer later);
  [[nodiscard]] const std::vector<StepRow>& rows() const { return rows_; }
  // Those whose steps are not in `rows()`.
  [[nodiscard]] const std::vector<StepRow>& credits() const { return credits_; }

 private:
  void append(StepRow row);

  std::size_t max_bytes_;
  std::size_t bytes_ = 0;
  std::uint64_t steps_to_a_row_ = 1;
  std::vector<StepRow> rows_;
  std::vector<StepRow> credits_;
};

struct StepTable {
  PathList paths;
  RowBuffer rows{std::numeric_limits<std::size_t>::max()};
};

// Adds shares under the names of their paths, which joins the layers of each.
void add_split(std::map<Path, StepShare>& into, std::span<const Share> host,
               std::span<const Share> device, const PathList& paths);
void add_host_split(std::map<Path, StepShare>& into, const TimeSplit& host, const PathList& paths);
Seconds total_of(const Gaps& gaps);
void add_gaps(Gaps& into, std::span<const Share> gaps, const PathList& paths);

}  // namespace stepwatch::detail
