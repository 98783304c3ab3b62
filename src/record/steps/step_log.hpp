// One recorder's steps, device time and metered calls, on their way to the collector.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <variant>
#include <vector>

#include "base/containers/mailbox.hpp"
#include "base/limits.hpp"
#include "data/device_totals.hpp"
#include "data/recorded_totals.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {

// The work of the open step, which any thread may add to.
class OpenWork {
 public:
  OpenWork() noexcept { take(); }

  void add(const Work& work) noexcept;
  Work take() noexcept;
  [[nodiscard]] bool empty() const noexcept;

 private:
  static constexpr double kAbsent = -1;

  std::array<std::atomic<double>, kWorkFields.size()> amounts_{};
};

struct ClosedStep {
  std::uint64_t token = 0;  // what named it while it was open, and had no index
  StepRow row;
  std::uint64_t wall_ns = 0;  // what it added to the time covered by steps
  std::uint64_t rollout_ns = 0;
  bool has_compiled = false;

  [[nodiscard]] StepRange range() const;
};

class StepLog {
 public:
  using Entry = std::variant<ClosedStep, DeviceSample, MeteredCall, OutsideSteps>;

  // Never waits: while a reader holds the log, the entry is left in a mailbox.
  void add(Entry entry);

  // Moves out what came since the last call. Rows are only kept while a capture wants them.
  void take(Delta& into);
  void keep_rows(bool keep);
  void set_averaging(std::uint64_t window, std::uint64_t warmup);
  // The next steps are a warm-up again.
  void begin_run();
  [[nodiscard]] std::vector<StepRow> recent();

  template <class Visit>
  void visit_latest(std::size_t most, Visit visit) {
    const std::scoped_lock lock(mutex_);
    file_late_entries();
    for (std::size_t left = std::min(most, recent_.size()); left > 0; --left)
      visit(recent_[recent_.size() - left]);
  }

  // These two never wait: while a reader holds the log they do nothing.
  // Visits the steps from `index` on. The newest few wait for their device time, unless `all`.
  template <class Visit>
  void try_visit(std::uint64_t index, bool all, Visit visit) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock()) return;
    file_late_entries();
    const std::size_t waiting = all || recent_device_.empty() ? 0 : kStepsAwaitingDevice;
    const std::size_t unseen = std::min<std::uint64_t>(next_index_ - index, recent_.size());
    for (std::size_t left = unseen; left > waiting; --left) visit(recent_[recent_.size() - left]);
  }
  // Those of the step with this token that have arrived, in order.
  [[nodiscard]] std::vector<DeviceSample> try_device_samples(std::uint64_t step_token);

 private:
  void file_late_entries();
  void file(Entry entry);
  void file_step(ClosedStep step);
  void file_device_time(const DeviceSample& sample);
  void set_latest_ranges();

  Mailbox<Entry> late_;
  std::mutex mutex_;
  std::uint64_t next_index_ = 0;
  std::uint64_t last_end_ns_ = 0;
  std::uint64_t window_ = kUsualWindow;
  std::uint64_t warmup_ = kUsualWarmup;
  std::uint64_t run_steps_ = 0;
  std::uint64_t steady_steps_ = 0;  // since the last that was a warm-up
  StepTotals totals_;
  RateWindows rate_windows_;
  RolloutShare rollouts_;
  std::map<PathId, MeteredTotals> metered_;
  DeviceTotals device_;
  std::map<std::uint64_t, DeviceSplit> for_open_steps_;  // by token
  bool keep_rows_ = false;
  RowBuffer rows_{kStepBufferBytes};
  std::deque<ClosedStep> recent_;
  std::size_t recent_bytes_ = 0;
  std::vector<DeviceSample> recent_device_;  // a ring
  std::uint64_t device_samples_ = 0;
};

}  // namespace stepwatch::detail
