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

void StepLog::add(StepRow step) {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (lock.owns_lock()) {
    file_late_steps();
    file(std::move(step));
  } else {
    late_.post(std::move(step));
  }
}

void StepLog::take(StepTotals& totals, std::vector<StepRow>& rows) {
  const std::scoped_lock lock(mutex_);
  file_late_steps();
  totals = std::exchange(totals_, {});
  rows = rows_.take();
}

void StepLog::keep_rows(bool keep) {
  const std::scoped_lock lock(mutex_);
  keep_rows_ = keep;
}

std::vector<StepRow> StepLog::recent() {
  const std::scoped_lock lock(mutex_);
  file_late_steps();
  return {recent_.begin(), recent_.end()};
}

void StepLog::file_late_steps() {
  late_.drain([this](StepRow step) { file(std::move(step)); });
}

void StepLog::file(StepRow step) {
  step.index = step.slowest_index = next_index_++;
  const std::uint64_t end_ns = step.start_ns + step.total_ns;
  totals_.durations.add(step.total_ns, step.unattributed_ns);
  totals_.sum.merge(step);
  totals_.wall_ns += minus_or_zero(end_ns, std::max(step.start_ns, last_end_ns_));
  totals_.end_ns = last_end_ns_ = std::max(last_end_ns_, end_ns);
  if (keep_rows_) rows_.add(step);

  recent_.push_back(std::move(step));
  recent_bytes_ += recent_.back().bytes();
  while (recent_.size() > kRecentSteps || recent_bytes_ > kStepBufferBytes) {
    recent_bytes_ -= recent_.front().bytes();
    recent_.pop_front();
  }
}

}  // namespace stepwatch::detail
