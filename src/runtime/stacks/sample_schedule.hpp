// When to take the next sample of stacks, and the time that each stands for. It reads no clock.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <stepwatch/seconds.hpp>

namespace stepwatch::detail {

// Of a core, in each process. The promise is 0.5%, and the rest is for a short run's start.
inline constexpr double kSamplingShare = 0.004;

// 100 samples a second for half a minute, and 10 a second from the fifth minute on.
inline Seconds sample_interval_at(Seconds age) {
  return std::clamp(age / 3000, Seconds(0.01), Seconds(0.1));
}

class SampleSchedule {
 public:
  explicit SampleSchedule(std::uint64_t seed) : random_(seed) {}

  // How long to sleep: `wanted` on average, or longer if the CPU time so far asks for that. Even
  // intervals could fall in with the steps, and see only one part of each.
  Seconds next_sleep(Seconds wanted) {
    mean_ = std::max(wanted, overspent_ / kSamplingShare / kSamplesToRepay);
    sleep_ = mean_ * std::uniform_real_distribution(0.5, 1.5)(random_);
    return sleep_;
  }

  // On waking. Both times are since the last waking. Gives the weight of the sample to be taken.
  Seconds wake(Seconds elapsed, Seconds cpu_time) {
    overspent_ = std::max(overspent_ + cpu_time - (elapsed * kSamplingShare), Seconds(0));
    // What the program does at a late waking may be the very reason for the waking, so the delay is
    // spread over the next samples. A long one, as in a stopped process, is no stack's at all.
    delay_ = std::clamp(delay_ + elapsed - sleep_, Seconds(0), mean_ * kSamplesToRepay);
    const Seconds part = delay_ / kSamplesToRepay;
    delay_ -= part;
    return mean_ + part;
  }

  [[nodiscard]] Seconds mean_interval() const { return mean_; }

 private:
  static constexpr double kSamplesToRepay = 16;

  std::minstd_rand random_;
  Seconds mean_{0};
  Seconds sleep_{0};
  Seconds overspent_{0};
  Seconds delay_{0};
};

}  // namespace stepwatch::detail
