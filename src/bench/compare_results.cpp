// Compares results that were measured apart.
#include <algorithm>
#include <set>
#include <stepwatch/bench.hpp>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "bench/order_statistics.hpp"
#include "bench/ranking.hpp"
#include "compare/correlated_mean.hpp"
#include "data/finding_catalogue.hpp"
#include "data/require.hpp"

namespace stepwatch {
namespace detail {
namespace {

struct MedianTime {
  double p50 = 0;
  std::optional<MedianEstimate::Bounds> bounds;
};

// From the far ends of the two medians' intervals. One interval's miss spoils that only if it is
// by more than the other's margin, so the ratio's risk is about that of one, and not their sum.
void judge_medians(Ranking::Pair& pair, const MedianTime& baseline, const MedianTime& candidate,
                   double tolerance) {
  if (baseline.p50 <= 0 || candidate.p50 <= 0) return;
  const double ratio = candidate.p50 / baseline.p50;
  pair.ratio = ratio;
  if (!baseline.bounds || !candidate.bounds || baseline.bounds->low <= 0 ||
      candidate.bounds->low <= 0)
    return;
  const Comparison::Interval interval{
      .low = std::min(ratio, candidate.bounds->low / baseline.bounds->high),
      .high = std::max(ratio, candidate.bounds->high / baseline.bounds->low)};
  pair.interval = interval;
  pair.verdict = verdict_of(interval, tolerance);
}

// `condition` gives a text, or nothing where it is not known.
void find_other_condition(Ranking& ranking, const char* what, auto condition) {
  std::set<std::string> values;
  std::vector<std::string> owners;
  for (const BenchStats& stats : ranking.stats) {
    if (const std::optional<std::string> value = condition(stats)) {
      values.insert(*value);
      owners.push_back(stats.label() + " has " + *value);
    }
  }
  if (values.size() < 2) return;
  ranking.findings.push_back(
      make_finding(kFindings.bench_conditions_differ,
                   "the " + std::string(what) + " differ: " + join(owners, "; ") + "."));
}

void find_other_conditions(Ranking& ranking) {
  find_other_condition(ranking, "machines",
                       [](const BenchStats& stats) { return stats.machine(); });
  // The rest of a label may name a stream by its address.
  find_other_condition(ranking, "devices", [](const BenchStats& stats) {
    const std::optional<std::string>& label = stats.device();
    return label ? std::optional(label->substr(0, label->find(' '))) : std::nullopt;
  });
  find_other_condition(ranking, "caches", [](const BenchStats& stats) {
    const std::optional<Cache> cache = stats.cache();
    return cache ? std::optional("a " + std::string(to_string(*cache)) + " one") : std::nullopt;
  });
}

}  // namespace
}  // namespace detail

Ranking compare(const std::vector<BenchStats>& results, double tolerance) {
  using namespace detail;
  require_amount("tolerance", tolerance);
  Ranking ranking;
  ranking.pairs = all_pairs(results.size());
  ranking.tolerance = tolerance;
  ranking.interleaved = false;

  const double risk = kLastLookRisk / static_cast<double>(ranking.pairs.size());
  const std::vector<std::string> labels = numbered_if_equal(to_vector(results, &BenchStats::label));
  std::vector<MedianTime> medians;
  for (const BenchStats& stats : results) {
    const std::string& label = labels[medians.size()];
    const std::optional<Seconds> p50 = stats.p50();
    if (!p50) throw std::invalid_argument(label + " has no samples to compare");
    ranking.stats.emplace_back(label, stats.times(), stats.notes());
    medians.push_back({p50->count(), estimate_median(in_seconds(stats.times()), risk).bounds});
  }
  for (Ranking::Pair& pair : ranking.pairs)
    judge_medians(pair, medians[pair.baseline], medians[pair.candidate], tolerance);

  find_other_conditions(ranking);
  add_findings_of_sides(ranking);
  if (const std::vector<Ranking::Pair> open = open_questions(ranking); !open.empty()) {
    const std::size_t fewest = std::ranges::min(to_vector(results, &BenchStats::n));
    ranking.findings.push_back(make_finding(kFindings.bench_inconclusive,
                                            "the shortest result has " + counted(fewest, "sample") +
                                                ", " + why_inconclusive(ranking, open)));
  }
  ranking.findings.push_back(make_finding(
      kFindings.bench_not_interleaved,
      "these were not timed in alternation, so a drift in the machine's load or clock speed "
      "between them counts as a difference, and the confidence interval does not allow for it."));
  return ranking;
}

Comparison compare(const BenchStats& baseline, const BenchStats& candidate, double tolerance) {
  return compare(std::vector{baseline, candidate}, tolerance).comparisons().front();
}

}  // namespace stepwatch
