// Device time with no stall. Results arrive later, on a thread that calls the timer:
//
//   stepwatch::DeviceTimer<int> timer(
//       [](stepwatch::Seconds time, const int& batch) { std::cout << time.count(); }, stream);
//   { auto block = timer.wrap(batch_size); launch_kernels(); }
//   timer.flush();
//
// Timers may be shared by threads. Their calls never throw; `counts()` tells what went wrong.
#pragma once

#include <stepwatch/detail/api.h>

#include <any>
#include <functional>
#include <optional>
#include <stepwatch/detail/interval_timer.hpp>
#include <stepwatch/stream.hpp>
#include <string>
#include <utility>

namespace stepwatch {

// What `wrap` gives. The block ends with it.
class [[nodiscard]] TimedBlock {
 public:
  explicit TimedBlock(detail::OpenBlock block) noexcept : block_(std::move(block)) {}
  TimedBlock(TimedBlock&&) noexcept = default;
  TimedBlock(const TimedBlock&) = delete;
  TimedBlock& operator=(const TimedBlock&) = delete;
  TimedBlock& operator=(TimedBlock&&) = delete;
  ~TimedBlock() { end(); }

  void end() noexcept { detail::IntervalTimer::end(block_); }

 private:
  detail::OpenBlock block_;
};

namespace detail {

template <class Metadata, Measures Measured>
class ReportingTimer {
 public:
  using Reporter = std::function<void(Seconds, const Metadata&)>;

  // `reporter` may be empty.
  ReportingTimer(Reporter reporter, Stream stream, const TimerOptions& options = {})
      : timer_(Measured, options), stream_(std::move(stream)) {
    add_reporter(std::move(reporter));
  }

  // Every reporter is given every interval, in the order they ended on each stream.
  void add_reporter(Reporter reporter) {
    if (!reporter) return;
    timer_.add_reporter([report = std::move(reporter)](const FinishedInterval& interval) {
      report(interval.time, std::any_cast<const Metadata&>(interval.metadata));
    });
  }

  // Puts events round a block, and never waits. Blocks may nest.
  TimedBlock wrap(Metadata metadata = {}) { return wrap(std::move(metadata), stream_); }
  TimedBlock wrap(Metadata metadata, const Stream& stream) {
    return TimedBlock(timer_.begin(stream, std::move(metadata)));
  }

  // Delivers the intervals that are ready, and gives their number. The end of a block does so too.
  std::size_t poll() noexcept { return timer_.deliver(false); }
  // Waits for the rest. Those still pending when the timer is destroyed are never delivered.
  std::size_t flush() noexcept { return timer_.deliver(true); }
  [[nodiscard]] TimerCounts counts() noexcept { return timer_.counts(); }

 protected:
  IntervalTimer& timer() noexcept { return timer_; }

 private:
  IntervalTimer timer_;
  Stream stream_;
};

}  // namespace detail

// The time on the stream from the start of each block to its end.
template <class Metadata = std::string>
class DeviceTimer : public detail::ReportingTimer<Metadata, detail::Measures::blocks> {
 public:
  using detail::ReportingTimer<Metadata, detail::Measures::blocks>::ReportingTimer;
};

// The time on the stream from the end of one block to the start of the next, reported with the
// later block's metadata.
template <class Metadata = std::string>
class GapTimer : public detail::ReportingTimer<Metadata, detail::Measures::gaps> {
 public:
  using detail::ReportingTimer<Metadata, detail::Measures::gaps>::ReportingTimer;

  // Discards the open gap, as when a server goes idle.
  void cancel() noexcept { this->timer().cancel_gaps(); }
};

}  // namespace stepwatch
