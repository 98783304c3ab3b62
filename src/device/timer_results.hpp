// Where one timer's intervals end up: with its reporters, or in a count of why not.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <stepwatch/detail/interval_timer.hpp>
#include <string_view>

#include "base/forks.hpp"
#include "base/non_copyable.hpp"

namespace stepwatch::detail {

class TimerResults : NonCopyable {
 public:
  TimerResults(Measures measures, const TimerOptions& options)
      : measures_(measures), options_(options) {}
  // For a forked child: the parent's settings and reporters, and none of its counts.
  explicit TimerResults(const TimerResults* inherited);
  ~TimerResults();

  [[nodiscard]] Measures measures() const noexcept { return measures_; }
  [[nodiscard]] std::size_t max_pending() const noexcept { return options_.max_pending; }
  [[nodiscard]] bool is_inherited() const noexcept { return forks_ != fork_depth.load(); }
  // Blocks can outlive their timer, but must not call its reporters.
  void close() noexcept { closed_.store(true); }
  [[nodiscard]] bool is_closed() const noexcept { return closed_.load(); }

  void add_reporter(IntervalTimer::Reporter reporter);
  void report(const FinishedInterval& interval) noexcept;

  void count_dropped(std::string_view stream) noexcept;
  void count_skipped() noexcept { skipped_.fetch_add(1); }
  void count_failed(std::string_view stream, const char* cause) noexcept;
  void count_queued() noexcept { queued_.fetch_add(1); }
  // It leaves its queue without being delivered.
  void count_unqueued() noexcept { queued_.fetch_sub(1); }
  [[nodiscard]] TimerCounts counts() const noexcept;

  // Runs calls of a back end. False, and counted, when one throws.
  template <class Action>
  bool attempt(std::string_view stream, Action action) noexcept {
    try {
      action();
      return true;
    } catch (const std::exception& error) {
      count_failed(stream, error.what());
    } catch (...) {
      count_failed(stream, "an unknown exception");
    }
    return false;
  }

 private:
  // Only ever appended to, so that reporting needs no lock and a reporter may add another.
  struct Link {
    IntervalTimer::Reporter reporter;
    std::atomic<Link*> next{nullptr};
  };

  void count_reporter_error(const char* cause) noexcept;

  const Measures measures_;
  const TimerOptions options_;
  const std::uint64_t forks_ = fork_depth.load();
  std::atomic<bool> closed_{false};
  std::atomic<Link*> reporters_{nullptr};
  std::atomic<std::uint64_t> delivered_{0};
  std::atomic<std::uint64_t> queued_{0};
  std::atomic<std::uint64_t> dropped_{0};
  std::atomic<std::uint64_t> skipped_{0};
  std::atomic<std::uint64_t> failed_{0};
  std::atomic<std::uint64_t> reporter_errors_{0};
};

}  // namespace stepwatch::detail
