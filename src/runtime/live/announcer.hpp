// Tells of each finding once: to the program's listener, and on standard error if it is worth an
// interruption.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <set>
#include <stepwatch/recorder.hpp>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/rate_limiter.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {

class Announcer : public std::enable_shared_from_this<Announcer> {
 public:
  // Null takes the last away.
  void set_listener(std::shared_ptr<const FindingListener> listener);
  [[nodiscard]] bool has_listener() const noexcept { return has_listener_.load(); }
  // Picks the new ones out of all the `current` findings. A listener may block, as Python's does
  // for the GIL, so it gets a thread of its own. A manual clock's is called here, to be repeatable.
  void announce(std::vector<Diagnosis> current, const Clock& clock);
  // No listener is called any more.
  void stop() noexcept { stopped_.store(true); }
  // Returns once no listener is running on another thread, or after five seconds.
  void wait_for_listener() const;

 private:
  void call_listener_with_waiting() noexcept;

  std::atomic<bool> has_listener_{false};
  std::atomic<bool> stopped_{false};
  std::atomic<std::uintptr_t> listening_thread_{0};

  std::mutex mutex_;  // never held across a listener or a write
  std::shared_ptr<const FindingListener> listener_;
  std::set<std::string> announced_;
  std::set<std::string> printed_;  // one may come to be worth that later
  RateLimiter log_lines_{8, 60'000'000'000};
  std::deque<Finding> waiting_;
  bool is_being_emptied_ = false;
};

}  // namespace stepwatch::detail
