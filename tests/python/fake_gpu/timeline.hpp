// When the fake GPU would be done with what it was given. Nothing runs: each stream only adds up
// durations, and the host sleeps where it would wait for a real device.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <mutex>
#include <thread>

namespace fake_gpu {

// The clock of Python's time.monotonic() and time.perf_counter().
inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void sleep_until(double time_s) {
  while (now_s() < time_s) {
    std::this_thread::sleep_for(std::chrono::duration<double>(time_s - now_s()));
  }
}

class Timeline {
 public:
  // Waits first, while `queue_depth` launches are unfinished.
  void launch(double duration_s, std::size_t queue_depth) {
    std::unique_lock held(lock_);
    while (unfinished_.size() >= queue_depth) {
      const double oldest_s = unfinished_.front();
      unfinished_.pop_front();
      held.unlock();
      sleep_until(oldest_s);
      held.lock();
    }
    end_s_ = std::max(end_s_, now_s()) + duration_s;
    busy_s_ += duration_s;
    unfinished_.push_back(end_s_);
  }

  void hold_until(double time_s) {
    const std::scoped_lock held(lock_);
    end_s_ = std::max(end_s_, time_s);
  }

  // When an event that is recorded now is reached.
  [[nodiscard]] double reached_s() const {
    const std::scoped_lock held(lock_);
    return std::max(end_s_, now_s());
  }

  [[nodiscard]] double busy_s() const {
    const std::scoped_lock held(lock_);
    return busy_s_;
  }

 private:
  mutable std::mutex lock_;
  std::deque<double> unfinished_;
  double end_s_ = 0;
  double busy_s_ = 0;
};

}  // namespace fake_gpu
