// The timer that waits: for its own end event, and not for the whole device.
//
//   stepwatch::EventTimer timer(stream);
//   { auto scope = timer.scope(); launch_kernel(); }     // or record_start() and record_end()
//   std::cout << timer.elapsed()->count();
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <stepwatch/device_timer.hpp>
#include <stepwatch/stream.hpp>
#include <utility>

namespace stepwatch {

// For one thread at a time. It can be used again and again.
class STEPWATCH_API EventTimer {
 public:
  class [[nodiscard]] Scope {
   public:
    explicit Scope(EventTimer& timer) noexcept : timer_(timer) { timer_.record_start(); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    Scope(Scope&&) = delete;
    Scope& operator=(Scope&&) = delete;
    ~Scope() { timer_.finish(); }

   private:
    EventTimer& timer_;
  };

  explicit EventTimer(Stream stream);
  EventTimer(const EventTimer&) = delete;
  EventTimer& operator=(const EventTimer&) = delete;
  EventTimer(EventTimer&&) = delete;
  EventTimer& operator=(EventTimer&&) = delete;
  ~EventTimer();

  Scope scope() noexcept { return Scope(*this); }
  // A second start replaces the first.
  void record_start() noexcept { record_start(stream_); }
  void record_start(const Stream& stream) noexcept;
  // Waits, and gives elapsed(). Throws std::logic_error when there was no start.
  std::optional<Seconds> record_end();

  // Absent before the end, inside a graph capture and after a driver error; `counts()` says which.
  [[nodiscard]] std::optional<Seconds> elapsed() const noexcept { return elapsed_; }
  [[nodiscard]] TimerCounts counts() noexcept { return timer_.counts(); }

 private:
  void finish() noexcept;

  Stream stream_;
  detail::IntervalTimer timer_;
  std::optional<detail::OpenBlock> block_;
  std::uint64_t starts_ = 0;
  std::optional<Seconds> elapsed_;
};

}  // namespace stepwatch
