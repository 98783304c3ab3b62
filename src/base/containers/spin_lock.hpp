// A lock for a few instructions' work. It takes one atomic exchange where a mutex takes two, and
// those are most of what a timer adds to the driver's own calls.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace stepwatch::detail {

class SpinLock {
 public:
  void lock() noexcept {
    constexpr int kYields = 100;
    for (int tries = 0; held_.exchange(true, std::memory_order_acquire); ++tries) {
      // Yielding alone would never let a holder of lower priority run.
      tries < kYields ? std::this_thread::yield()
                      : std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace stepwatch::detail
