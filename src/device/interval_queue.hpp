// One timer's intervals on one stream, from their first event to their delivery.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <stepwatch/detail/interval_timer.hpp>
#include <string>
#include <vector>

#include "base/containers/spin_lock.hpp"
#include "base/non_copyable.hpp"
#include "device/delivery_turn.hpp"
#include "device/timer_results.hpp"

namespace stepwatch::detail {

// The lock is never held across a call of the back end or of a reporter: either may run Python,
// and hand the GIL to a thread that then wants the lock.
class IntervalQueue : NonCopyable {
 public:
  IntervalQueue(Stream stream, std::shared_ptr<TimerResults> results);
  ~IntervalQueue();

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] const TimerResults& results() const noexcept { return *results_; }
  [[nodiscard]] bool is_idle() noexcept;

  // False when the block is not timed, and needs no end.
  bool begin(OpenBlock& block) noexcept;
  void end(OpenBlock& block, bool cancelled) noexcept;
  void cancel_gap() noexcept;
  std::size_t deliver(bool wait) noexcept;

 private:
  using Event = EventBackend::Event;

  struct Interval {
    Event start = nullptr;
    Event end = nullptr;
    std::any metadata;
  };

  bool has_room() noexcept;
  // Null, and counted, when nothing was recorded.
  Event record() noexcept;
  void begin_after_gap(OpenBlock& block) noexcept;
  void end_before_gap(bool cancelled) noexcept;
  void end_block(OpenBlock& block, bool cancelled) noexcept;
  void enqueue(Interval interval, std::unique_lock<SpinLock>& lock) noexcept;
  std::size_t deliver_oldest(std::size_t most, bool wait) noexcept;
  enum class Outcome : std::uint8_t { not_ready, delivered, discarded };
  Outcome resolve(const Interval& interval, bool wait) noexcept;
  void discard(const Interval& interval) noexcept;
  // Under the lock.
  void keep_spare(Event event) noexcept;
  void destroy(Event event) noexcept;

  const Stream stream_;
  EventBackend& backend_;
  const std::string label_;
  const std::shared_ptr<TimerResults> results_;
  DeliveryTurn turn_;

  std::atomic<std::size_t> pending_count_{0};  // for reading without the lock

  SpinLock mutex_;
  std::deque<Interval> pending_;
  std::vector<Event> spare_;
  std::size_t open_blocks_ = 0;
  Event held_ = nullptr;  // the start of the open gap
};

}  // namespace stepwatch::detail
