#include "record/step_log.hpp"

#include <algorithm>
#include <utility>

#include "record/merge.hpp"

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

void StepLog::add(Entry entry) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock()) {
    file_late_entries();
    file(std::move(entry));
  } else {
    late_.post(std::move(entry));
  }
}

void StepLog::take(StepTotals& totals, DeviceTotals& device, RowBuffer& rows) {
  const std::scoped_lock lock(mutex_);
  file_late_entries();
  totals = std::exchange(totals_, {});
  device = std::exchange(device_, {});
  rows = std::exchange(rows_, RowBuffer(kStepBufferBytes));
}

void StepLog::keep_rows(bool keep) {
  const std::scoped_lock lock(mutex_);
  keep_rows_ = keep;
}

std::vector<StepRow> StepLog::recent() {
  const std::scoped_lock lock(mutex_);
  file_late_entries();
  std::vector<StepRow> rows;
  rows.reserve(recent_.size());
  for (const ClosedStep& step : recent_) rows.push_back(step.row);
  return rows;
}

void StepLog::file_late_entries() {
  late_.drain([this](Entry entry) { file(std::move(entry)); });
}

void StepLog::file(Entry entry) {
  if (auto* step = std::get_if<ClosedStep>(&entry)) {
    file_step(std::move(*step));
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
  totals_.sum.merge(row);
  totals_.wall_ns += minus_or_zero(end_ns, std::max(row.start_ns, last_end_ns_));
  totals_.end_ns = last_end_ns_ = std::max(last_end_ns_, end_ns);
  if (auto arrived = for_open_steps_.extract(step.token)) {
    device_.in_steps.merge(arrived.mapped());
    row.device = std::move(arrived.mapped().shares);
  }
  if (keep_rows_) rows_.add(row);
  recent_.push_back(std::move(step));
  recent_bytes_ += recent_.back().row.bytes();
}

void StepLog::file_device_time(const DeviceSample& sample) {
  device_.add(sample);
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
  StepRow credit;
  credit.index = step->row.index;
  credit.device = {{.path = sample.path, .ns = sample.ns, .calls = 1}};
  recent_bytes_ -= step->row.bytes();
  merge_shares(step->row.device, credit.device);
  recent_bytes_ += step->row.bytes();
  if (keep_rows_) rows_.add(std::move(credit));
}

}  // namespace stepwatch::detail
