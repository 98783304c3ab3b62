// The diagnosis of a running recorder. Steps are judged as they close, on their own thread. A
// thread of its own, which never needs Python's GIL, reads the sensors, notices stalls and
// announces.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <stepwatch/recorder.hpp>
#include <string>
#include <vector>

#include "base/rate_limiter.hpp"
#include "diagnosis/diagnosed_process.hpp"
#include "runtime/live/flight_recorder.hpp"

namespace stepwatch::detail {

class Watch : public StepObserver, public std::enable_shared_from_this<Watch> {
 public:
  explicit Watch(const std::shared_ptr<Collector>& collector) : collector_(collector) {}

  void step_closed() override;
  void loop_began() override;

  // Null takes the last away.
  void set_listener(std::shared_ptr<const FindingListener> listener);
  // For a new run, which has a warm-up again.
  void start_over();
  // Its thread ends soon, and calls no driver and no listener any more.
  void stop() noexcept;

  std::vector<Finding> diagnose(const Snapshot& snapshot);
  bool save_trace(std::string reason);
  // With `last`, no step will follow.
  Incidents incidents(bool last);
  // Returns once no listener is running on another thread, or after five seconds.
  void wait_for_listener() const;

 private:
  // Looks for a stall now. On a manual clock only diagnose() does.
  void check_open_step();
  void take_steps(Collector& collector, bool all);
  void note_alarm(const Alarm& alarm);
  void save_wanted_trace(Collector& collector, bool wait);
  void start_thread_if_wanted(const SharedState& shared);
  void run() noexcept;
  [[nodiscard]] DiagnosedProcess process() const;
  void announce();

  const std::weak_ptr<Collector> collector_;
  std::atomic<bool> has_news_{false};
  std::atomic<bool> has_listener_{false};
  std::atomic<bool> has_thread_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<std::uintptr_t> announcing_{0};  // the thread that is in a listener
  std::condition_variable woken_;

  std::mutex mutex_;  // a stepping thread only tries it
  Monitor monitor_;
  PathList paths_;
  FlightRecorder flight_;
  std::uint64_t next_index_ = 0;
  std::optional<Alarm> wanted_trace_;
  std::optional<std::string> gpu_uuid_;
  std::shared_ptr<const FindingListener> listener_;
  std::set<std::string> announced_;

  static constexpr std::uint64_t kMinuteNs = 60'000'000'000;
  RateLimiter spike_traces_{4, 5 * kMinuteNs};
  RateLimiter other_traces_{4, kMinuteNs};
  RateLimiter asked_traces_{8, kMinuteNs / 6};
  RateLimiter log_lines_{8, kMinuteNs};
};

}  // namespace stepwatch::detail
