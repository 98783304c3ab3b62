// A clock that moves only when told to, for testing instrumented code. Copies share their time.
//
//   stepwatch::ManualClock clock;
//   stepwatch::Recorder recorder({.clock = clock});
//   { auto section = recorder.section("x"); clock.advance(std::chrono::milliseconds(5)); }
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <stepwatch/seconds.hpp>

namespace stepwatch {

class ManualClock {
 public:
  void advance(Seconds time) {
    const bool in_range = time.count() >= 0 && time.count() < 1e9;
    if (!in_range) throw std::invalid_argument("a clock advances by 0 to 1e9 seconds");
    *ns_ += std::chrono::round<std::chrono::nanoseconds>(time).count();
  }

  [[nodiscard]] std::chrono::nanoseconds now() const noexcept {
    return std::chrono::nanoseconds(ns_->load());
  }

 private:
  std::shared_ptr<std::atomic<std::int64_t>> ns_ = std::make_shared<std::atomic<std::int64_t>>(0);
};

}  // namespace stepwatch
