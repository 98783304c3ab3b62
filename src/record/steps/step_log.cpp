#include "record/steps/step_log.hpp"

#include <utility>

#include "base/sums.hpp"

namespace stepwatch::detail {

void OpenWork::add(const Work& work) noexcept {
  for (std::size_t field = 0; field < kWorkFields.size(); ++field) {
    const std::optional<double> amount = work.*kWorkFields[field].member;
    if (!amount) continue;
    double held = amounts_[field].load();
    while (!amounts_[field].compare_exchange_weak(held, std::max(held, 0.0) + *amount)) {
    }
  }
}

Work OpenWork::take() noexcept {
  Work work;
  for (std::size_t field = 0; field < kWorkFields.size(); ++field) {
    if (amounts_[field].load() == kAbsent) continue;
    const double held = amounts_[field].exchange(kAbsent);
    if (held != kAbsent) work.*kWorkFields[field].member = held;
  }
  return work;
}

bool OpenWork::empty() const noexcept {
  return std::ranges::all_of(amounts_, [](const auto& amount) { return amount.load() == kAbsent; });
}

StepRange ClosedStep::range() const {
  return {.steps = 1,
          .start_ns = row.start_ns,
          .end_ns = row.start_ns + row.total_ns,
          .wall_ns = wall_ns,
          .work = row.work};
}

void StepLog::add(Entry entry) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock()) {
    file_late_entries();
    file(std::move(entry));
  } else {
    late_.post(std::move(entry));
  }
}

void StepLog::take(Delta& into) {
  const std::scoped_lock lock(mutex_);
  file_late_entries();
  if (totals_.durations.count > 0 && !recent_.empty()) set_latest_ranges();
  into.recorded.steps = std::exchange(totals_, {});
  into.recorded.rate_windows = std::exchange(rate_windows_, {});
  into.recorded.metered = std::exchange(metered_, {});
  into.recorded.device = std::exchange(device_, {});
  into.rows = std::exchange(rows_, RowBuffer(kStepBufferBytes));
}

void StepLog::set_latest_ranges() {
  const auto steps = std::min<std::uint64_t>({window_, steady_steps_, recent_.size()});
  rate_windows_.window = {};
  rate_windows_.now = recent_.back().range();
  for (std::size_t at = recent_.size() - steps; at < recent_.size(); ++at) {
    if (!recent_[at].row.is_steady(recent_[at].has_compiled)) continue;
    rate_windows_.now = recent_[at].range();
    rate_windows_.window.merge(rate_windows_.now);
  }
}

void StepLog::set_averaging(std::uint64_t window, std::uint64_t warmup) {
  const std::scoped_lock lock(mutex_);
  file_late_entries();
  window_ = window;
  warmup_ = warmup;
}

void StepLog::begin_run() {
  const std::scoped_lock lock(mutex_);
  file_late_entries();
  run_steps_ = steady_steps_ = 0;
  rollouts_ = {};
}

void StepLog::keep_rows(bool keep) {
  const std::scoped_lock lock(mutex_);
  keep_rows_ = keep;
}

std::vector<StepRow> StepLog::recent() {
  std::vector<StepRow> rows;
  visit_latest(kRecentSteps, [&](const ClosedStep& step) { rows.push_back(step.row); });
  return rows;
}

std::vector<DeviceSample> StepLog::try_device_samples(std::uint64_t step_token) {
  std::vector<DeviceSample> samples;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return samples;
  for (std::uint64_t at = device_samples_ - recent_device_.size(); at < device_samples_; ++at) {
    const DeviceSample& sample = recent_device_[at % kRecentDeviceSamples];
    if (sample.step_token == step_token) samples.push_back(sample);
  }
  return samples;
}

void StepLog::file_late_entries() {
  late_.drain([this](Entry entry) { file(std::move(entry)); });
}

void StepLog::file(Entry entry) {
  if (auto* step = std::get_if<ClosedStep>(&entry)) {
    file_step(std::move(*step));
  } else if (const auto* call = std::get_if<MeteredCall>(&entry)) {
    metered_[call->path].add(*call);
  } else if (const auto* outside = std::get_if<OutsideSteps>(&entry)) {
    totals_.outside.merge(*outside);
  } else {
    file_device_time(std::get<DeviceSample>(entry));
  }
  while (recent_.size() > kRecentSteps || recent_bytes_ > kStepBufferBytes) {
    recent_bytes_ -= recent_.front().row.bytes();
    recent_.pop_front();
  }
}

void StepLog::file_step(ClosedStep step) {
  StepRow& row = step.row;
  row.index = row.slowest_index = next_index_++;
  const std::uint64_t end_ns = row.start_ns + row.total_ns;
  totals_.durations.add(row.total_ns, 0);
  if (row.excluded) totals_.excluded.add(row.total_ns, 0);
  totals_.sum.merge(row);
  step.wall_ns = minus_or_zero(end_ns, std::max(row.start_ns, last_end_ns_));
  totals_.wall_ns += step.wall_ns;
  row.is_warmup = run_steps_++ < warmup_;
  steady_steps_ = row.is_warmup ? 0 : steady_steps_ + 1;
  StepRange range = step.range();
  if (row.is_warmup) rate_windows_.warmup.merge(range);
  const bool is_steady = row.is_steady(step.has_compiled);
  range.wall_ns = rollouts_.steady_ns(range.wall_ns, step.rollout_ns, is_steady);
  is_steady ? rate_windows_.run.merge(range) : totals_.unsteady.add(row, step.wall_ns);
  totals_.end_ns = last_end_ns_ = std::max(last_end_ns_, end_ns);
  if (const auto arrived = for_open_steps_.extract(step.token)) {
    device_.in_steps.merge(arrived.mapped());
    if (!is_steady) device_.in_unsteady_steps.merge(arrived.mapped());
    row.device = std::move(arrived.mapped().shares);
  }
  if (keep_rows_) rows_.add(row);
  recent_.push_back(std::move(step));
  recent_bytes_ += recent_.back().row.bytes();
}

void StepLog::file_device_time(const DeviceSample& sample) {
  device_.add(sample);
  if (recent_device_.size() < kRecentDeviceSamples) recent_device_.emplace_back();
  recent_device_[device_samples_++ % kRecentDeviceSamples] = sample;
  if (recent_.empty() || sample.step_token > recent_.back().token) {
    // A step that was started over never closes, and its entry is pushed out here.
    constexpr std::size_t kMostOpenSteps = 4;
    for_open_steps_[sample.step_token].add(sample);
    if (for_open_steps_.size() > kMostOpenSteps) for_open_steps_.erase(for_open_steps_.begin());
    return;
  }
  const auto step = std::ranges::lower_bound(recent_, sample.step_token, {}, &ClosedStep::token);
  if (step == recent_.end() || step->token != sample.step_token) return;
  device_.in_steps.add(sample);
  if (!step->row.is_steady(step->has_compiled)) device_.in_unsteady_steps.add(sample);
  const Share share{.path = sample.path, .ns = sample.ns, .calls = 1};
  recent_bytes_ -= step->row.bytes();
  merge_shares(step->row.device, {&share, 1});
  recent_bytes_ += step->row.bytes();
  if (keep_rows_) rows_.credit(step->row.index, {&share, 1});
}

}  // namespace stepwatch::detail
