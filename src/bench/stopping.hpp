// When to stop sampling. Each look at the data is another chance to be wrong, so there are at most
// four, at times fixed beforehand, and their risks add up to 5%.
#pragma once

#include <cstddef>

#include "bench/sampler.hpp"

namespace stepwatch::detail {

inline constexpr double kEarlyLookRisk = 0.005;  // at 1/8, 1/4 and 1/2 of the budget
inline constexpr double kLastLookRisk = 0.035;
inline constexpr std::size_t kMaxSamples = std::size_t{1} << 20U;

// `look(risk)` judges the samples so far, and says whether they are enough. It is the last call.
template <class TakeSample, class Look>
void sample_until_enough(Sampler& sampler, const SamplingPlan& plan, TakeSample take_sample,
                         Look look) {
  sampler.restart_clock();
  Seconds next_look = plan.budget / 8;
  for (std::size_t samples = 1;; ++samples) {
    take_sample();
    if (samples < plan.min_samples) continue;
    const Seconds spent = sampler.spent();
    if (spent >= plan.budget || samples >= kMaxSamples) break;
    if (spent < next_look) continue;
    if (look(kEarlyLookRisk)) return;
    while (next_look <= spent) next_look *= 2;
  }
  look(kLastLookRisk);
}

}  // namespace stepwatch::detail
