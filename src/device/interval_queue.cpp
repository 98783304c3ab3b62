#include "device/interval_queue.hpp"

#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "base/waiting.hpp"

namespace stepwatch::detail {
namespace {

Seconds checked_time(Seconds time) {
  if (time.count() < 0 || !std::isfinite(time.count()))
    throw Error("its events gave an impossible time");
  return time;
}

}  // namespace

IntervalQueue::IntervalQueue(Stream stream, std::shared_ptr<TimerResults> results)
    : stream_(std::move(stream)),
      backend_(stream_.backend()),
      label_(repair_utf8(stream_.label())),
      results_(std::move(results)) {}

IntervalQueue::~IntervalQueue() {
  for (const Interval& interval : pending_) discard(interval);
  for (Event event : spare_) destroy(event);
  destroy(held_);
}

bool IntervalQueue::is_idle() noexcept {
  const std::scoped_lock lock(mutex_);
  return pending_.empty() && open_blocks_ == 0;
}

void IntervalQueue::destroy(Event event) noexcept {
  if (event != nullptr) backend_.destroy(event);
}

bool IntervalQueue::has_room() noexcept {
  const auto below_limit = [this] {
    return pending_count_.load(std::memory_order_relaxed) < results_->max_pending();
  };
  if (below_limit()) return true;
  deliver(false);
  if (below_limit()) return true;
  results_->count_dropped(label_);
  return false;
}

IntervalQueue::Event IntervalQueue::record() noexcept {
  Event spare = nullptr;
  if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
    spare = spare_.back();
    spare_.pop_back();
  }
  Event recorded = nullptr;
  const bool answered = results_->attempt(label_, [&] { recorded = backend_.record(spare); });
  if (recorded != nullptr) return recorded;
  if (answered) results_->count_skipped();
  // Kept and not destroyed: no call of the driver is known to be safe inside a graph capture.
  const std::scoped_lock lock(mutex_);
  keep_spare(spare);
  return nullptr;
}

bool IntervalQueue::begin(OpenBlock& block) noexcept {
  if (results_->measures() == Measures::gaps) {
    begin_after_gap(block);
    return true;
  }
  block.start = has_room() ? record() : nullptr;
  if (block.start == nullptr) return false;
  const std::scoped_lock lock(mutex_);
  ++open_blocks_;
  return true;
}

void IntervalQueue::begin_after_gap(OpenBlock& block) noexcept {
  std::unique_lock lock(mutex_);
  ++open_blocks_;
  Event gap_start = std::exchange(held_, nullptr);
  lock.unlock();
  if (gap_start == nullptr) return;
  Event gap_end = has_room() ? record() : nullptr;
  if (gap_end == nullptr) {
    destroy(gap_start);
    return;
  }
  lock.lock();
  enqueue({.start = gap_start, .end = gap_end, .metadata = std::move(block.metadata)}, lock);
}

void IntervalQueue::end(OpenBlock& block, bool cancelled) noexcept {
  if (results_->measures() == Measures::gaps) {
    end_before_gap(cancelled);
  } else {
    end_block(block, cancelled);
  }
}

void IntervalQueue::end_before_gap(bool cancelled) noexcept {
  if (const std::scoped_lock lock(mutex_); --open_blocks_ != 0 || cancelled) return;
  Event unused = record();
  const bool recorded = unused != nullptr;
  if (const std::scoped_lock lock(mutex_); open_blocks_ == 0) std::swap(held_, unused);
  destroy(unused);
  if (recorded) deliver(false);
}

void IntervalQueue::end_block(OpenBlock& block, bool cancelled) noexcept {
  Interval interval{.start = block.start,
                    .end = cancelled ? nullptr : record(),
                    .metadata = std::move(block.metadata)};
  const bool recorded = interval.end != nullptr;
  std::unique_lock lock(mutex_);
  --open_blocks_;
  // Its own end was recorded a moment ago, so asking about it would usually waste a call.
  const std::size_t worth_asking = pending_.size();
  // Also one with no end, so that its start is not destroyed inside a graph capture.
  enqueue(std::move(interval), lock);
  if (recorded && worth_asking > 0) deliver_oldest(worth_asking, false);
}

// Leaves the lock released.
void IntervalQueue::enqueue(Interval interval, std::unique_lock<SpinLock>& lock) noexcept {
  if (interval.end != nullptr) results_->count_queued();
  results_->attempt(label_, [&] { pending_.push_back(std::move(interval)); });
  pending_count_.store(pending_.size(), std::memory_order_relaxed);
  lock.unlock();
}

void IntervalQueue::cancel_gap() noexcept {
  std::unique_lock lock(mutex_);
  Event gap_start = std::exchange(held_, nullptr);
  lock.unlock();
  destroy(gap_start);
}

std::size_t IntervalQueue::deliver(bool wait) noexcept {
  // Only those that are there now, or other threads could keep this one here for ever.
  const std::size_t present = pending_count_.load();
  const bool nothing_to_do = present == 0 && (!wait || !turn_.is_taken());
  return nothing_to_do ? 0 : deliver_oldest(present, wait);
}

std::size_t IntervalQueue::deliver_oldest(std::size_t most, bool wait) noexcept {
  if (results_->is_closed() || !turn_.take(wait)) return 0;
  std::size_t delivered = 0;
  std::unique_lock lock(mutex_);
  for (; most > 0 && !pending_.empty(); --most) {
    Interval& oldest = pending_.front();  // stays in place: others only add at the back
    lock.unlock();
    const Outcome outcome = resolve(oldest, wait);
    if (outcome == Outcome::not_ready) break;
    if (outcome == Outcome::discarded) discard(oldest);
    oldest.metadata.reset();
    lock.lock();
    if (outcome == Outcome::delivered) {
      ++delivered;
      // Only finished events: to record an unfinished one again is undefined on some devices.
      for (Event event : {oldest.start, oldest.end}) keep_spare(event);
    }
    pending_.pop_front();
    pending_count_.store(pending_.size(), std::memory_order_relaxed);
  }
  turn_.give_up();
  return delivered;
}

IntervalQueue::Outcome IntervalQueue::resolve(const Interval& interval, bool wait) noexcept {
  if (interval.end == nullptr) return Outcome::discarded;
  bool done = false;
  Seconds time{};
  const bool answered = results_->attempt(label_, [&] {
    done = backend_.is_done(interval.end);
    if (!done && wait) run_wait([&] { done = backend_.wait(interval.end); });
    if (!done) return;
    time = checked_time(backend_.elapsed(interval.start, interval.end));
  });
  if (!answered) return Outcome::discarded;
  if (!done) return Outcome::not_ready;
  results_->report({.time = time, .metadata = interval.metadata});
  return Outcome::delivered;
}

void IntervalQueue::discard(const Interval& interval) noexcept {
  if (interval.end != nullptr) results_->count_unqueued();
  for (Event event : {interval.start, interval.end}) destroy(event);
}

void IntervalQueue::keep_spare(Event event) noexcept {
  if (event != nullptr) results_->attempt(label_, [&] { spare_.push_back(event); });
}

}  // namespace stepwatch::detail
