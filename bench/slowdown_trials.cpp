// How soon the slowdown detector finds a rise of 10%, and how often it finds one that is not there.
#include <algorithm>
#include <cstdio>
#include <stepwatch/slowdown.hpp>
#include <vector>

#include "series.hpp"

namespace {

constexpr int kTrials = 1000;
constexpr int kWithin = 30;
constexpr int kOnsetWithin = 5;
constexpr int kPatience = 2000;
constexpr int kHealthySteps = 100'000;
constexpr int kHealthyRuns = 50;
constexpr int kShortRunSteps = 1000;
// The thresholds were chosen on the seeds below this.
constexpr std::uint64_t kFirstSeed = 1'000'000;

struct Detection {
  int delay = kPatience;
  bool has_onset = false;
};

Detection detect(const bench::Noise& noise, int trial) {
  bench::Series series(noise, kFirstSeed + trial);
  stepwatch::SlowdownDetector detector;
  const int onset = 200 + (trial % 200);
  for (int step = 0; step < onset + kPatience; ++step) {
    const auto found =
        detector.update(stepwatch::Seconds(series.next() * (step < onset ? 1 : 1.1)));
    if (!found || step < onset) continue;
    const int error = static_cast<int>(found->onset_step.value_or(0)) - onset;
    return {.delay = step - onset + 1, .has_onset = std::abs(error) <= kOnsetWithin};
  }
  return {};
}

// In 100,000 steps.
double false_findings(const bench::Noise& noise, int run_steps) {
  int found = 0;
  for (int run = 0; run < kHealthyRuns * (kHealthySteps / run_steps); ++run) {
    bench::Series series(noise, (2 * kFirstSeed) + run);
    stepwatch::SlowdownDetector detector;
    for (int step = 0; step < run_steps; ++step)
      found += detector.update(stepwatch::Seconds(series.next())) ? 1 : 0;
  }
  return static_cast<double>(found) / kHealthyRuns;
}

}  // namespace

int main() {
  std::printf(
      "\nA 10%% slowdown in %d simulated series. Bars: found within %d steps, with the onset "
      "within %d,\n"
      "in 95%% at 3%% noise; at most 1 false finding in 100,000 healthy steps.\n",
      kTrials, kWithin, kOnsetWithin);
  std::printf("%-32s %9s %10s %13s %11s %12s\n", "", "found", "with onset", "median delay",
              "false, long", "false, 1,000");
  for (const bench::Noise& noise : bench::kNoises) {
    std::vector<int> delays;
    int found = 0;
    int with_onset = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const Detection detection = detect(noise, trial);
      delays.push_back(detection.delay);
      found += detection.delay <= kWithin ? 1 : 0;
      with_onset += detection.delay <= kWithin && detection.has_onset ? 1 : 0;
    }
    std::ranges::sort(delays);
    const double in_long_runs = false_findings(noise, kHealthySteps);
    const double in_short_runs = false_findings(noise, kShortRunSteps);
    const bool met = std::max(in_long_runs, in_short_runs) <= 1 &&
                     (!noise.is_usual() || with_onset >= kTrials * 95 / 100);
    std::printf("%-32s %8.1f%% %9.1f%% %13d %11.2f %12.2f   %s\n", noise.name,
                100.0 * found / kTrials, 100.0 * with_onset / kTrials, delays[kTrials / 2],
                in_long_runs, in_short_runs, met ? "met" : "MISSED");
  }
}
