#include "compare/correlated_mean.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <vector>

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMeanBatches = 32;
constexpr int kSlowWaves = 8;  // and so the degrees of freedom of a variance
constexpr double kMostPersistence = 0.9;

std::vector<double> batch_residuals(std::span<const Measured> series, double mean) {
  std::vector<double> batches(std::min(series.size(), kMeanBatches));
  for (std::size_t at = 0; at < series.size(); ++at)
    batches[at * batches.size() / series.size()] += series[at].amount - (mean * series[at].weight);
  return batches;
}

double persistence_of(const std::vector<double>& residuals) {
  const auto first = residuals.begin();
  const double squares = std::inner_product(first, residuals.end(), first, 0.0);
  if (squares <= 0) return 0;
  const double seen = std::inner_product(first + 1, residuals.end(), first, 0.0) / squares;
  // A short series shows less correlation than it has, by about this much.
  const double bias = (1 + (4 * seen)) / static_cast<double>(residuals.size());
  return std::clamp(seen + bias, 0.0, kMostPersistence);
}

// The noise of a sum is that at frequency zero, which the slowest cosines are nearest to. Each is
// raised by what a first-order autoregression loses between zero and its own frequency.
double variance_of_sum(const std::vector<double>& residuals, double persistence) {
  const double step = std::numbers::pi / static_cast<double>(residuals.size());
  double sum = 0;
  for (int wave = 1; wave <= kSlowWaves; ++wave) {
    double part = 0;
    for (std::size_t at = 0; at < residuals.size(); ++at)
      part += residuals[at] * std::cos(wave * step * (static_cast<double>(at) + 0.5));
    const double loss =
        persistence * std::pow(2 * std::sin(wave * step / 2) / (1 - persistence), 2);
    sum += 2 * part * part * (1 + loss);
  }
  return sum / kSlowWaves;
}

// Half of Welch's 95% interval. The series for Student's t is within 0.001 from 8 degrees on.
double welch_margin(double first_variance, double second_variance) {
  const double variance = first_variance + second_variance;
  if (variance <= 0) return 0;
  const double share = first_variance / variance;
  const double inverse = ((share * share) + ((1 - share) * (1 - share))) / kSlowWaves;
  const double t = 1.95996 + (inverse * (2.37227 + (inverse * (2.8225 + (inverse * 2.5558)))));
  return t * std::sqrt(variance);
}

}  // namespace

std::optional<MeanEstimate> estimate_mean(std::span<const Measured> series) {
  Measured sum;
  for (const Measured& one : series) {
    sum.amount += one.amount;
    sum.weight += one.weight;
  }
  if (sum.weight <= 0) return std::nullopt;
  MeanEstimate estimate{.mean = sum.amount / sum.weight, .variance = std::nullopt};
  if (series.size() < kShortestSeries) return estimate;
  const std::vector<double> residuals = batch_residuals(series, estimate.mean);
  estimate.persistence = persistence_of(residuals);
  estimate.variance = variance_of_sum(residuals, estimate.persistence) / (sum.weight * sum.weight);
  return estimate;
}

TimeChange change_between(const std::optional<MeanEstimate>& before,
                          const std::optional<MeanEstimate>& after) {
  TimeChange change;
  if (before) change.baseline = Seconds(before->mean);
  if (after) change.candidate = Seconds(after->mean);
  const MeanEstimate nothing{.mean = 0, .variance = 0};
  const MeanEstimate first = before.value_or(nothing);
  const MeanEstimate second = after.value_or(nothing);
  if (after && first.mean > 0) change.ratio = second.mean / first.mean;
  if (!first.variance || !second.variance) return change;
  change.margin = Seconds(welch_margin(*first.variance, *second.variance));
  if (!change.ratio || second.mean <= 0) return change;
  // In logarithms, so that swapping the two gives exactly the inverse.
  const double factor = std::exp(welch_margin(*first.variance / (first.mean * first.mean),
                                              *second.variance / (second.mean * second.mean)));
  change.interval = {.low = *change.ratio / factor, .high = *change.ratio * factor};
  return change;
}

Verdict verdict_of(Comparison::Interval interval, double tolerance) {
  const double most = 1 + tolerance;
  const double least = 1 / most;
  if (interval.low > most) return Verdict::slower;
  if (interval.high < least) return Verdict::faster;
  return interval.low >= least && interval.high <= most ? Verdict::same : Verdict::inconclusive;
}

// White's rule cuts where the mean of the rest has the least error. Alone it would also trim plain
// noise, and so narrow the interval: what it cuts must stand out.
std::size_t unsettled_start(std::span<const double> values) {
  if (values.size() <= kShortestSeries) return 0;
  constexpr double kDeviations = 3;
  const std::size_t most = std::min(values.size() / 4, values.size() - kShortestSeries);
  const double least_variance = std::pow(1e-3 * values.back(), 2);
  double mean = 0;
  double squares = 0;
  double least_error = std::numeric_limits<double>::infinity();
  std::size_t cut = 0;
  double ceiling = 0;
  for (std::size_t at = values.size(); at-- > 0;) {
    const auto count = static_cast<double>(values.size() - at);
    const double distance = values[at] - mean;
    mean += distance / count;
    squares += distance * (values[at] - mean);
    const double variance = (squares / count) + least_variance;
    if (at > most || variance / count > least_error) continue;
    least_error = variance / count;
    cut = at;
    ceiling = mean + (kDeviations * std::sqrt(variance));
  }
  const std::span<const double> start = values.first(cut);
  return std::reduce(start.begin(), start.end()) > ceiling * static_cast<double>(cut) ? cut : 0;
}

}  // namespace stepwatch::detail
