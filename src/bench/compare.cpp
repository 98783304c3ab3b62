#include <algorithm>
#include <cmath>
#include <random>
#include <stepwatch/bench.hpp>
#include <utility>

#include "base/units.hpp"
#include "bench/order_statistics.hpp"
#include "bench/sampler.hpp"
#include "compare/correlated_mean.hpp"
#include "data/finding_catalogue.hpp"
#include "data/require.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kSimilarBatches = 4;
// Longer calls dwarf the refilling of a cache.
constexpr Seconds kRewarmBelow{5e-3};

struct Judgement {
  Verdict verdict = Verdict::inconclusive;
  std::optional<double> ratio;
  std::optional<Comparison::Interval> interval;
};

// In logarithms, so that swapping the two gives exactly the inverse.
Judgement judge_pairs(const Sampled& baseline, const Sampled& candidate, double tolerance,
                      double risk) {
  std::vector<double> log_ratios;
  for (std::size_t pair = 0; pair < baseline.times.size(); ++pair) {
    const double log_ratio = std::log(candidate.times[pair] / baseline.times[pair]);
    if (std::isfinite(log_ratio)) log_ratios.push_back(log_ratio);
  }
  Judgement judgement;
  if (log_ratios.empty()) return judgement;
  const auto [median, bounds] = estimate_median(log_ratios, risk);
  judgement.ratio = std::exp(median);
  if (bounds) {
    const Comparison::Interval interval{.low = std::exp(bounds->low),
                                        .high = std::exp(bounds->high)};
    judgement.interval = interval;
    judgement.verdict = verdict_of(interval, tolerance);
  }
  return judgement;
}

bool is_conclusive(const Judgement& judgement, double precision) {
  return judgement.verdict != Verdict::inconclusive && judgement.interval &&
         std::sqrt(judgement.interval->high / judgement.interval->low) <= 1 + precision;
}

// With unequal batches, a sample's fixed cost would weigh more on one side.
void share_similar_batch(Sampled& first, Sampled& second) {
  const std::uint64_t larger = std::max(first.batch, second.batch);
  if (larger / std::min(first.batch, second.batch) <= kSimilarBatches) {
    first.batch = second.batch = larger;
  }
}

Finding inconclusive_finding(const Judgement& judgement, std::size_t pairs, double tolerance) {
  const std::string state = judgement.interval ? "with the interval across the edge of the " +
                                                     format_number(100 * tolerance) + "% tolerance."
                                               : "and an interval needs 6 with times above zero.";
  return make_finding(kFindings.bench_inconclusive,
                      "the budget ran out after " + counted(pairs, "pair") + ", " + state);
}

}  // namespace

Comparison run_compare(const Repeater& baseline, const Repeater& candidate,
                       const CompareOptions& options) {
  const SamplingPlan plan(options);
  require_amount("tolerance", options.tolerance);
  Sampler sampler(plan);
  Sampled base = sampler.warm_up(baseline);
  Sampled other = sampler.warm_up(candidate);
  share_similar_batch(base, other);

  // Each pushes the other's data out of the cache.
  const bool rewarms =
      plan.cache == Cache::warm && std::min(base.rough_time, other.rough_time) < kRewarmBelow;
  const auto take_turn = [&](Sampled& sampled) {
    if (rewarms) sampler.call_unsampled(sampled);
    sampler.sample(sampled);
  };
  std::mt19937_64 coin(options.seed ? *options.seed : std::random_device()());
  Judgement judgement;
  sampler.sample_until_enough(
      [&] {
        const bool baseline_first = coin() % 2 == 0;
        take_turn(baseline_first ? base : other);
        take_turn(baseline_first ? other : base);
      },
      [&](double risk) {
        judgement = judge_pairs(base, other, options.tolerance, risk);
        return is_conclusive(judgement, plan.precision);
      });

  std::vector<Finding> found;
  const auto finish = [&](const std::string& label, const Sampled& sampled) {
    BenchStats stats = to_stats(label, sampled, sampler.notes(sampled));
    for (Finding finding : stats.findings()) {
      finding.message.insert(0, label + ": ");
      found.push_back(std::move(finding));
    }
    return stats;
  };
  BenchStats base_stats = finish(options.baseline_label, base);
  BenchStats other_stats = finish(options.candidate_label, other);
  if (judgement.verdict == Verdict::inconclusive) {
    found.push_back(inconclusive_finding(judgement, base.times.size(), options.tolerance));
  }
  return {.verdict = judgement.verdict,
          .ratio = judgement.ratio,
          .interval = judgement.interval,
          .tolerance = options.tolerance,
          .baseline = std::move(base_stats),
          .candidate = std::move(other_stats),
          .findings = std::move(found)};
}

}  // namespace stepwatch::detail
