#include "peaks/measure/measure_rounds.hpp"

#include <algorithm>

namespace stepwatch::detail {

void RoundLog::credit(double work, Seconds from, Seconds to) {
  if (to <= from) return;
  constexpr Seconds kSurelyPreempted{1e-3};
  const bool ran_through = to - from < kSurelyPreempted;
  for (auto at = static_cast<std::size_t>(from / length_); at < rounds_.size(); ++at) {
    const Seconds start = length_ * static_cast<double>(at);
    if (start >= to) break;
    const Seconds overlap = std::min(to, start + length_) - std::max(from, start);
    rounds_[at].work += work * (overlap / (to - from));
    if (ran_through) rounds_[at].running += overlap;
  }
}

BestRound RoundLog::best_of(std::span<const RoundLog> threads) {
  BestRound best;
  if (threads.empty()) return best;
  const Seconds length = threads.front().length_;
  for (std::size_t at = 0; at < threads.front().rounds_.size(); ++at) {
    Round all;
    for (const RoundLog& thread : threads) {
      all.work += thread.rounds_[at].work;
      all.running += thread.rounds_[at].running;
    }
    const double rate = all.work / length.count();
    const double running = all.running / length / static_cast<double>(threads.size());
    if (rate > best.rate) best = {.rate = rate, .stalled = 1 - running};
  }
  return best;
}

}  // namespace stepwatch::detail
