// Remembers what the passes that were watched cost, and predicts what others do.
#pragma once

#include <optional>
#include <unordered_map>

#include "auto/work/count.hpp"
#include "auto/work/least_squares.hpp"
#include "auto/work/signature.hpp"

namespace stepwatch::python {

// The calls since the last backward pass ended.
class CallSequence {
 public:
  struct Features {
    Hash fit = 0;  // which one applies
    std::vector<double> terms;
  };

  [[nodiscard]] Hash key() const { return key_; }
  // The layout of `call` says what kind it is. `detail` tells counts apart, and is no input of a
  // fit.
  void extend(Signature call, Hash detail);
  // Calls of one kind add up.
  Features features();
  void clear();

 private:
  Hash key_ = 0;
  std::vector<Signature> calls_;  // not yet in the sums
  std::vector<Features> sums_;    // of each kind
};

// A sequence's count runs from its first call until whatever follows its last.
class CountCache {
 public:
  // Its count, or the value of a fit that has proved right and covers it.
  std::optional<Count> known(CallSequence& sequence);
  // The best guess, for when nothing can be watched.
  std::optional<Count> estimate(CallSequence& sequence);
  [[nodiscard]] bool contradicts(const CallSequence& sequence, const Count& count) const;
  void learn(CallSequence& sequence, const Count& count);

 private:
  struct Predictor {
    Hash which;
    LeastSquares fit;
    Count last{};
    int streak = 0;
    int streak_wanted = 3;  // right predictions in a row, for the fit to be trusted

    [[nodiscard]] Count scaled_to(double flops) const;
  };

  Predictor* find_predictor(Hash which);

  std::unordered_map<Hash, Count> counts_;
  std::unordered_map<Hash, Count> predictions_;
  std::vector<Predictor> predictors_;  // the oldest first
};

}  // namespace stepwatch::python
