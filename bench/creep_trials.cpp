// How often the slowdown detector finds a creep and calls it one, and a jump and calls it sudden.
#include <algorithm>
#include <cstdio>
#include <stepwatch/slowdown.hpp>

#include "series.hpp"

namespace {

using bench::Noise;

constexpr std::array kCreepNoises{
    Noise{.name = "1% noise", .deviation = 0.01},
    Noise{.name = "5% noise", .deviation = 0.05},
    Noise{.name = "10% noise", .deviation = 0.1},
    Noise{.name = "20% noise", .deviation = 0.2},
    Noise{.name = "5%, heavy tails, spikes",
          .deviation = 0.05,
          .heavy_tails = true,
          .spike_period = 10},
    Noise{.name = "20%, spikes", .deviation = 0.2, .spike_period = 10},
    Noise{.name = "3%, correlated 0.8", .correlation = 0.8},
    Noise{.name = "10%, correlated 0.5", .deviation = 0.1, .correlation = 0.5},
    Noise{.name = "10%, correlated 0.8", .deviation = 0.1, .correlation = 0.8},
    Noise{.name = "20%, correlated 0.5", .deviation = 0.2, .correlation = 0.5},
};
constexpr std::array kRatios{2.0, 5.0, 100.0};
constexpr std::array kFlatSteps{0, 60, 600};
constexpr int kPlateauSteps = 300;
constexpr int kHealthyRuns = 2000;
constexpr int kHealthySteps = 300;
// The thresholds were chosen on the seeds below this.
constexpr std::uint64_t kFirstSeed = 7'000'000;

// Each gives the factor on a step's time, `along` a rise to `ratio`.
using Shape = double (*)(double ratio, double along);
constexpr std::array<Shape, 4> kCreeps{
    [](double ratio, double along) { return 1 + ((ratio - 1) * along); },
    [](double ratio, double along) { return std::pow(ratio, along); },
    [](double ratio, double along) { return 1 + ((ratio - 1) * along * along); },
    [](double ratio, double along) { return 1 + ((ratio - 1) * std::sqrt(along)); },
};

struct Rise {
  Shape shape = kCreeps[0];
  double ratio = 1;
  int flat = 0;
  int length = 1;
  int plateau = 0;
};

struct Score {
  int right = 0;
  int trials = 0;

  void add(bool is_right) {
    right += is_right ? 1 : 0;
    ++trials;
  }
  [[nodiscard]] double percent() const { return 100.0 * right / trials; }
};

class Trials {
 public:
  explicit Trials(const Noise& noise) : noise_(noise) {}

  // Of every shape, after each flat stretch, with a plateau and without.
  void add_creeps(Score& score, double ratio, int length, int seeds) {
    for (const Shape shape : kCreeps) {
      for (const int flat : kFlatSteps) {
        for (int trial = 0; trial < 2 * seeds; ++trial)
          score.add(is_one({shape, ratio, flat, length, trial % 2 * kPlateauSteps}, "creeping"));
      }
    }
  }

  bool is_one(const Rise& rise, const char* cause) {
    stepwatch::SlowdownDetector detector;
    const int findings = count_findings(detector, rise);
    const auto episode = detector.episode();
    return findings == 1 && episode && episode->cause == cause;
  }

  int count_findings(stepwatch::SlowdownDetector& detector, const Rise& rise) {
    bench::Series series(noise_, seed_++);
    int findings = 0;
    for (int step = 0; step < rise.flat + rise.length + rise.plateau; ++step) {
      const double along =
          std::clamp((step - rise.flat) / static_cast<double>(rise.length), 0., 1.);
      const stepwatch::Seconds seconds(series.next() * rise.shape(rise.ratio, along));
      findings += detector.update(seconds) ? 1 : 0;
    }
    return findings;
  }

 private:
  Noise noise_;
  std::uint64_t seed_ = kFirstSeed;
};

}  // namespace

int main() {
  std::printf("\nRises that are one finding with the right cause. The bar is 95%% for a creep.\n");
  std::printf("%-26s %11s %11s %11s %11s %11s %14s\n", "", "2x in 100", "5x, 100x", "in 1,000",
              "in 100,000", "a 2x jump", "false of 2,000");
  for (const Noise& noise : kCreepNoises) {
    Trials trials(noise);
    std::array<Score, 5> scores;
    auto& [least, steep, longer, longest, jumps] = scores;
    for (const double ratio : kRatios) {
      trials.add_creeps(ratio == 2 ? least : steep, ratio, 100, ratio == 2 ? 20 : 10);
      trials.add_creeps(longer, ratio, 1000, 4);
      trials.add_creeps(longest, ratio, 100'000, 1);
    }
    for (int flat = 60; flat < 540; ++flat)
      jumps.add(trials.is_one({.ratio = 2, .flat = flat, .plateau = kPlateauSteps}, "sudden"));
    int false_findings = 0;
    for (int run = 0; run < kHealthyRuns; ++run) {
      stepwatch::SlowdownDetector detector;
      false_findings += trials.count_findings(detector, {.length = kHealthySteps});
    }
    std::printf("%-26s", noise.name);
    for (const Score& score : scores) std::printf(" %10.1f%%", score.percent());
    const bool met = std::ranges::all_of(scores.begin(), scores.end() - 1,
                                         [](const Score& each) { return each.percent() >= 95; });
    std::printf(" %14d   %s\n", false_findings, met ? "met" : "MISSED");
  }
}
