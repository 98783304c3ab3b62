// What `DeviceTimer` and `GapTimer` share, whatever their metadata.
#pragma once

#include <stepwatch/detail/api.h>

#include <any>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stepwatch/stream.hpp>

namespace stepwatch {

struct TimerOptions {
  std::size_t max_pending = 4096;  // on each stream; further intervals are dropped and counted
};

// What became of a timer's intervals.
struct TimerCounts {
  std::uint64_t delivered = 0;
  std::uint64_t pending = 0;
  std::uint64_t dropped = 0;  // the queue was full
  std::uint64_t skipped = 0;  // inside a graph capture
  std::uint64_t failed = 0;   // a driver error, a device reset or a fork
  std::uint64_t reporter_errors = 0;

  bool operator==(const TimerCounts&) const = default;
};

namespace detail {

class IntervalQueue;
struct TimerState;

// A block that has begun. Without a queue it times nothing.
struct OpenBlock {
  std::shared_ptr<IntervalQueue> queue;
  EventBackend::Event start = nullptr;
  std::any metadata;
};

struct FinishedInterval {
  Seconds time;
  const std::any& metadata;
};

enum class Measures : std::uint8_t { blocks, gaps };

class STEPWATCH_API IntervalTimer {
 public:
  using Reporter = std::function<void(const FinishedInterval&)>;

  IntervalTimer(Measures measures, const TimerOptions& options);
  IntervalTimer(const IntervalTimer&) = delete;
  IntervalTimer& operator=(const IntervalTimer&) = delete;
  ~IntervalTimer();

  void add_reporter(Reporter reporter);
  OpenBlock begin(const Stream& stream, std::any metadata) noexcept;
  // Also delivers the stream's earlier intervals that are ready. The timer may be gone by now.
  static void end(OpenBlock& block) noexcept;
  static void cancel(OpenBlock& block) noexcept;
  void cancel_gaps() noexcept;
  // Gives the number delivered.
  std::size_t deliver(bool wait) noexcept;
  [[nodiscard]] TimerCounts counts() noexcept;

 private:
  // A forked child gets a fresh one: it must not touch its parent's events or locks.
  TimerState& state();
  template <class Action>
  void with_state(Action action) noexcept;

  std::atomic<TimerState*> state_;
};

}  // namespace detail
}  // namespace stepwatch
