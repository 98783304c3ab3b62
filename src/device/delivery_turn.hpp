// Lets one thread at a time take finished work out of a queue, which keeps it in order.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "base/waiting.hpp"

namespace stepwatch::detail {

class DeliveryTurn {
 public:
  bool take(bool wait) noexcept {
    const std::thread::id self = std::this_thread::get_id();
    for (std::thread::id holder; !holder_.compare_exchange_strong(holder, self); holder = {}) {
      if (!wait || holder == self) return false;  // a reporter or a back end may call back
      run_wait([] { std::this_thread::sleep_for(std::chrono::microseconds(100)); });
    }
    return true;
  }
  void give_up() noexcept { holder_.store({}, std::memory_order_release); }
  [[nodiscard]] bool is_taken() const noexcept { return holder_.load() != std::thread::id(); }

 private:
  std::atomic<std::thread::id> holder_;
};

}  // namespace stepwatch::detail
