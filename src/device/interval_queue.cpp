#include "device/interval_queue.hpp"

#include <chrono>
#include <cmath>
#include <utility>

#include "device/waiting.hpp"
#include "record/text.hpp"

namespace stepwatch::detail {
namespace {

Seconds checked_time(Seconds time) {
  if (time.count() < 0 || !std::isfinite(time.count()))
    throw Error("its events gave an impossible time");
  return time;
}

}  // namespace

IntervalQueue::IntervalQueue(Stream stream, std::shared_ptr<TimerOutlet> outlet)
    : stream_(std::move(stream)),
      backend_(stream_.backend()),
      label_(repair_utf8(stream_.label())),
      outlet_(std::move(outlet)) {}

IntervalQueue::~IntervalQueue() {
  for (Interval& interval : pending_) release(interval, false);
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
    const std::scoped_lock lock(mutex_);
    return pending_.size() < outlet_->max_pending();
  };
  if (below_limit() || (deliver(false), below_limit())) return true;
  outlet_->count_dropped(label_);
  return false;
}

IntervalQueue::Event IntervalQueue::record() noexcept {
  Event spare = nullptr;
  if (const std::scoped_lock lock(mutex_); !spare_.empty()) {
    spare = spare_.back();
    spare_.pop_back();
  }
  Event recorded = nullptr;
  const bool answered = outlet_->attempt(label_, [&] { recorded = backend_.record(spare); });
  if (recorded != nullptr) return recorded;
  if (answered) outlet_->count_skipped();
  // Kept and not destroyed: no call of the driver is known to be safe inside a capture.
  outlet_->attempt(label_, [&] {
    const std::scoped_lock lock(mutex_);
    if (spare != nullptr) spare_.push_back(spare);
  });
  return nullptr;
}

bool IntervalQueue::begin(OpenBlock& block) noexcept {
  if (outlet_->measures() == Measures::gaps) {
    begin_after_gap(block);
    return true;
  }
  block.start = has_room() ? record() : nullptr;
  if (block.start == nullptr) return false;
  const std::scoped_lock lock(mutex_);
  block.opens_period = open_blocks_++ == 0;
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
  if (outlet_->measures() == Measures::gaps) {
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
  const bool ends_period = --open_blocks_ == 0;
  interval.is_period = block.opens_period && ends_period;
  interval.lends_start = block.opens_period && !ends_period;
  if (interval.lends_start) held_ = block.start;
  if (ends_period) interval.period_start = std::exchange(held_, nullptr);
  // Its own end was recorded a moment ago, so asking about it would usually waste a call.
  const std::size_t worth_asking = pending_.size() + (block.poll_at_end ? 1 : 0);
  enqueue(std::move(interval), lock);
  if (recorded && worth_asking > 0) deliver_oldest(worth_asking, false);
}

// Leaves the lock released.
void IntervalQueue::enqueue(Interval interval, std::unique_lock<std::mutex>& lock) noexcept {
  const bool timed = interval.end != nullptr;
  if (outlet_->attempt(label_, [&] { pending_.push_back(std::move(interval)); }) && timed)
    outlet_->count_pending(1);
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
  std::unique_lock lock(mutex_);
  const std::size_t present = pending_.size();
  lock.unlock();
  const bool nothing_to_do = present == 0 && (!wait || deliverer_.load() == std::thread::id());
  return nothing_to_do ? 0 : deliver_oldest(present, wait);
}

bool IntervalQueue::take_turn(bool wait) noexcept {
  const std::thread::id self = std::this_thread::get_id();
  for (std::thread::id holder; !deliverer_.compare_exchange_strong(holder, self); holder = {}) {
    if (!wait || holder == self) return false;  // a reporter may call its own timer
    run_wait([] { std::this_thread::sleep_for(std::chrono::microseconds(100)); });
  }
  return true;
}

std::size_t IntervalQueue::deliver_oldest(std::size_t most, bool wait) noexcept {
  if (outlet_->is_closed() || !take_turn(wait)) return 0;
  std::size_t delivered = 0;
  for (; most > 0; --most) {
    std::unique_lock lock(mutex_);
    if (pending_.empty()) break;
    Interval& oldest = pending_.front();  // stays in place: others only add at the back
    lock.unlock();
    const Outcome outcome = settle(oldest, wait);
    if (outcome == Outcome::not_ready) break;
    if (oldest.end != nullptr) outlet_->count_pending(-1);
    delivered += outcome == Outcome::delivered ? 1 : 0;
    release(oldest, outcome == Outcome::delivered);
    lock.lock();
    pending_.pop_front();
  }
  deliverer_.store({});
  return delivered;
}

IntervalQueue::Outcome IntervalQueue::settle(const Interval& interval, bool wait) noexcept {
  if (interval.end == nullptr) return Outcome::discarded;
  bool done = false;
  Seconds time{};
  Seconds covered{};
  const bool answered = outlet_->attempt(label_, [&] {
    done = backend_.is_done(interval.end);
    if (!done && wait) run_wait([&] { done = backend_.wait(interval.end); });
    if (!done) return;
    time = checked_time(backend_.elapsed(interval.start, interval.end));
    if (interval.is_period) covered = time;
    if (interval.period_start != nullptr)
      covered = checked_time(backend_.elapsed(interval.period_start, interval.end));
  });
  if (!answered) return Outcome::discarded;
  if (!done) return Outcome::not_ready;
  outlet_->report(
      {.time = time, .covered = covered, .metadata = interval.metadata, .stream = label_});
  return Outcome::delivered;
}

// Only a finished event is reused: to record an unfinished one again is undefined on some devices.
void IntervalQueue::release(Interval& interval, bool finished) noexcept {
  interval.metadata.reset();
  const auto owned = {interval.lends_start ? nullptr : interval.start, interval.end,
                      interval.period_start};
  if (finished) {
    outlet_->attempt(label_, [&] {
      const std::scoped_lock lock(mutex_);
      for (Event event : owned) {
        if (event != nullptr) spare_.push_back(event);
      }
    });
  } else {
    for (Event event : owned) destroy(event);
  }
}

}  // namespace stepwatch::detail
