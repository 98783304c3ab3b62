// The best rate that several threads reach together, on a host that others disturb.
//
// Time is cut into rounds that all threads share. They never wait for each other: each credits its
// work to the rounds in which it was done. Adding up each thread's own best round would overstate
// two threads that share a physical core.
#pragma once

#include <cstddef>
#include <span>
#include <stepwatch/seconds.hpp>
#include <vector>

namespace stepwatch::detail {

struct BestRound {
  double rate = 0;     // work a second
  double stalled = 0;  // the share of that round in which threads were kept off their cores
};

// One thread's work.
class RoundLog {
 public:
  RoundLog(Seconds round, std::size_t count) : length_(round), rounds_(count) {}

  [[nodiscard]] Seconds end() const { return length_ * static_cast<double>(rounds_.size()); }

  // For a piece of work that takes microseconds. The times are since the first round began.
  void credit(double work, Seconds from, Seconds to);

  static BestRound best_of(std::span<const RoundLog> threads);

 private:
  struct Round {
    double work = 0;
    Seconds running{};
  };

  Seconds length_;
  std::vector<Round> rounds_;
};

}  // namespace stepwatch::detail
