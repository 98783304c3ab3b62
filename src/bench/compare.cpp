// Compares functions, which take turns.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <stepwatch/bench.hpp>
#include <utility>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "bench/order_statistics.hpp"
#include "bench/ranking.hpp"
#include "bench/sampler.hpp"
#include "compare/correlated_mean.hpp"
#include "data/finding_catalogue.hpp"
#include "data/require.hpp"

namespace stepwatch {
namespace detail {
namespace {

constexpr std::uint64_t kSimilarBatches = 4;
// Longer calls dwarf the refilling of a cache.
constexpr Seconds kRewarmBelow{5e-3};

// In logarithms, so that swapping the two gives exactly the inverse.
void judge_rounds(Ranking::Pair& pair, const std::vector<Sampled>& sides, double tolerance,
                  double risk) {
  const std::vector<double>& baseline = sides[pair.baseline].times;
  std::vector<double> log_ratios;
  for (std::size_t round = 0; round < baseline.size(); ++round) {
    const double log_ratio = std::log(sides[pair.candidate].times[round] / baseline[round]);
    if (std::isfinite(log_ratio)) log_ratios.push_back(log_ratio);
  }
  if (log_ratios.empty()) return;
  const auto [median, bounds] = estimate_median(log_ratios, risk);
  pair.ratio = std::exp(median);
  if (!bounds) return;
  const Comparison::Interval interval{.low = std::exp(bounds->low), .high = std::exp(bounds->high)};
  pair.interval = interval;
  pair.verdict = verdict_of(interval, tolerance);
}

bool is_conclusive(const Ranking::Pair& pair, double precision) {
  return pair.verdict != Verdict::inconclusive && pair.interval &&
         std::sqrt(pair.interval->high / pair.interval->low) <= 1 + precision;
}

// With unequal batches, a sample's fixed cost would weigh more on one side.
void share_similar_batches(std::vector<Sampled>& sides) {
  std::vector<Sampled*> batched;
  for (Sampled& side : sides) {
    if (!side.function.setup) batched.push_back(&side);
  }
  std::ranges::sort(batched, std::greater(), &Sampled::batch);
  for (std::size_t at = 1; at < batched.size(); ++at) {
    const std::uint64_t larger = batched[at - 1]->batch;
    if (larger / batched[at]->batch <= kSimilarBatches) batched[at]->batch = larger;
  }
}

// Not std::shuffle, whose order for a seed differs between standard libraries.
std::vector<std::size_t> random_order(std::size_t count, std::mt19937_64& random) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  for (std::size_t last = count - 1; last > 0; --last)
    std::swap(order[last], order[last - (random() % (last + 1))]);
  return order;
}

void require_same_outputs(const std::vector<Candidate>& candidates, const OutputCheck& check,
                          Sampler& sampler) {
  const auto output_of = [&](const Candidate& candidate) {
    std::any output;
    if (candidate.output) output = candidate.output([&] { sampler.wait_for_stream(); });
    if (output.has_value()) return output;
    throw std::invalid_argument(candidate.label + " gives no output to check: have it return one");
  };
  const Candidate& baseline = candidates.front();
  const std::any expected = output_of(baseline);
  std::vector<std::string> differences;
  for (const Candidate& candidate : std::span(candidates).subspan(1)) {
    if (const std::optional<std::string> how = check(expected, output_of(candidate))) {
      differences.push_back("the output of " + candidate.label + " differs from that of " +
                            baseline.label + (how->empty() ? "" : ": ") + *how);
    }
  }
  if (!differences.empty()) throw std::invalid_argument(join(differences, "\n"));
}

Ranking rank_in_rounds(const std::vector<Candidate>& candidates, const CompareOptions& options) {
  Ranking ranking;
  ranking.pairs = all_pairs(candidates.size());
  ranking.tolerance = options.tolerance;
  ranking.outputs_checked = options.check != nullptr;
  require_amount("tolerance", options.tolerance);
  // Bonferroni's correction: the pairs share the risk, and so need more rounds for an interval.
  const auto pair_count = static_cast<double>(ranking.pairs.size());
  SamplingPlan plan(options);
  if (pair_count > 1)
    plan.min_samples = std::max(plan.min_samples, fewest_for_bounds(kLastLookRisk / pair_count));

  Sampler sampler(plan);
  if (options.check) require_same_outputs(candidates, options.check, sampler);
  std::vector<Sampled> sides =
      to_vector(candidates, [&](const Candidate& candidate) { return sampler.warm_up(candidate); });
  share_similar_batches(sides);

  // Each pushes the others' data out of the cache.
  const bool rewarms = plan.cache == Cache::warm &&
                       std::ranges::min(to_vector(sides, &Sampled::rough_time)) < kRewarmBelow;
  std::mt19937_64 random(options.seed ? *options.seed : std::random_device()());
  sampler.sample_until_enough(
      [&] {
        for (const std::size_t place : random_order(sides.size(), random)) {
          if (rewarms) sampler.call_unsampled(sides[place]);
          sampler.sample(sides[place]);
        }
      },
      [&](double risk) {
        ranking.pairs = all_pairs(sides.size());
        for (Ranking::Pair& pair : ranking.pairs)
          judge_rounds(pair, sides, options.tolerance, risk / pair_count);
        return std::ranges::all_of(ranking.pairs, [&](const Ranking::Pair& pair) {
          return is_conclusive(pair, plan.precision);
        });
      });

  for (const Sampled& side : sides) ranking.stats.push_back(to_stats(side, sampler.notes(side)));
  add_findings_of_sides(ranking);
  if (const std::vector<Ranking::Pair> open = open_questions(ranking); !open.empty()) {
    const std::string rounds =
        counted(sides.front().times.size(), pair_count > 1 ? "round" : "pair");
    ranking.findings.push_back(make_finding(
        kFindings.bench_inconclusive,
        "the time budget ran out after " + rounds + ", " + why_inconclusive(ranking, open)));
  }
  return ranking;
}

}  // namespace
}  // namespace detail

Ranking compare(const std::vector<Candidate>& candidates, const CompareOptions& options) {
  const std::vector<std::string> labels =
      detail::numbered_if_equal(detail::to_vector(candidates, &Candidate::label));
  std::vector<Candidate> labelled = candidates;
  for (std::size_t place = 0; place < labels.size(); ++place) labelled[place].label = labels[place];
  return detail::rank_in_rounds(labelled, options);
}

Comparison compare(const Candidate& baseline, const Candidate& candidate,
                   const CompareOptions& options) {
  return detail::rank_in_rounds({baseline, candidate}, options).comparisons().front();
}

}  // namespace stepwatch
