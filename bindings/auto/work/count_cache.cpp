#include "auto/work/count_cache.hpp"

#include <algorithm>
#include <functional>

namespace stepwatch::python {
namespace {

constexpr std::size_t kMostCounts = 1U << 14U;
constexpr std::size_t kMostFits = 128;
constexpr std::size_t kMostFeatures = 96;
constexpr int kLongestWantedStreak = 24;
// Leverages. Beyond the second, a fit knows nothing.
constexpr double kNear = 6;
constexpr double kInReach = 1e4;

bool agree(double predicted, double counted) {
  constexpr double kTolerance = 0.015;
  return std::abs(predicted - counted) <= kTolerance * counted;
}

std::optional<Count> look_up(const std::unordered_map<Hash, Count>& counts, Hash key) {
  const auto found = counts.find(key);
  return found != counts.end() ? std::optional(found->second) : std::nullopt;
}

Count remember(std::unordered_map<Hash, Count>& counts, Hash key, const Count& count) {
  if (counts.size() >= kMostCounts) counts.clear();
  return counts[key] = count;
}

}  // namespace

void CallSequence::extend(Signature call, Hash detail) {
  key_ = mixed(mixed(mixed(key_, call.layout), call.hash_of_shapes()), detail);
  calls_.push_back(std::move(call));
  if (calls_.size() > kMostCounts) features();
}

CallSequence::Features CallSequence::features() {
  for (const Signature& call : calls_) {
    Features own{.fit = mixed(call.layout, call.inputs.size()), .terms = call.features()};
    const auto sum = std::ranges::find(sums_, own.fit, &Features::fit);
    if (sum != sums_.end()) {
      std::ranges::transform(sum->terms, own.terms, sum->terms.begin(), std::plus());
    } else if (sums_.size() <= kMostFeatures) {
      sums_.push_back(std::move(own));
    }
  }
  calls_.clear();
  Features all;
  for (const Features& sum : sums_) {
    all.fit = mixed(all.fit, sum.fit);
    all.terms.insert(all.terms.end(), sum.terms.begin(), sum.terms.end());
  }
  return all;
}

void CallSequence::clear() {
  key_ = 0;
  calls_.clear();
  sums_.clear();
}

Count CountCache::Predictor::scaled_to(double flops) const {
  return last.times(last.model != 0 ? std::max(flops, 0.0) / last.model : 0);
}

CountCache::Predictor* CountCache::find_predictor(Hash which) {
  const auto found = std::ranges::find(predictors_, which, &Predictor::which);
  return found != predictors_.end() ? &*found : nullptr;
}

std::optional<Count> CountCache::known(CallSequence& sequence) {
  if (const auto count = look_up(counts_, sequence.key())) return count;
  if (const auto count = look_up(predictions_, sequence.key())) return count;
  const auto [which, terms] = sequence.features();
  const Predictor* predictor = find_predictor(which);
  if (predictor == nullptr || predictor->streak < predictor->streak_wanted) return std::nullopt;
  const auto [flops, leverage] = predictor->fit.at(terms);
  if (leverage > kNear) return std::nullopt;
  return remember(predictions_, sequence.key(), predictor->scaled_to(flops));
}

std::optional<Count> CountCache::estimate(CallSequence& sequence) {
  const auto [which, terms] = sequence.features();
  if (const Predictor* predictor = find_predictor(which)) {
    const auto [flops, leverage] = predictor->fit.at(terms);
    if (leverage < kInReach) return predictor->scaled_to(flops);
  }
  return look_up(counts_, sequence.key());
}

bool CountCache::contradicts(const CallSequence& sequence, const Count& count) const {
  const auto earlier = look_up(counts_, sequence.key());
  return earlier && !agree(earlier->model, count.model);
}

void CountCache::learn(CallSequence& sequence, const Count& count) {
  const bool is_new = !counts_.contains(sequence.key());
  remember(counts_, sequence.key(), count);
  const auto [which, terms] = sequence.features();
  if (terms.size() > kMostFeatures) return;
  Predictor* predictor = find_predictor(which);
  if (predictor == nullptr) {
    if (predictors_.size() >= kMostFits) predictors_.erase(predictors_.begin());
    predictor = &predictors_.emplace_back(Predictor{.which = which, .fit = LeastSquares(terms)});
  }
  const auto [flops, leverage] = predictor->fit.at(terms);
  if (leverage < kInReach && agree(flops, count.model)) {
    if (is_new) ++predictor->streak;
  } else if (leverage <= kNear) {
    predictor->streak = 0;
    predictor->streak_wanted = std::min(2 * predictor->streak_wanted, kLongestWantedStreak);
    predictions_.clear();
  }
  predictor->fit.add(terms, count.model);
  predictor->last = count;
}

}  // namespace stepwatch::python
