#include "bench/order_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace stepwatch::detail {
namespace {

// Few enough to outlast a burst of noise, and enough that three spoilt blocks move no bound.
constexpr std::size_t kMedianBlocks = 16;

std::vector<double> sorted_block_medians(std::span<const double> series) {
  const std::size_t blocks = std::min(series.size(), kMedianBlocks);
  std::vector<double> medians;
  std::vector<double> block;
  for (std::size_t index = 0; index < blocks; ++index) {
    const std::size_t begin = index * series.size() / blocks;
    const std::size_t end = (index + 1) * series.size() / blocks;
    const std::span<const double> values = series.subspan(begin, end - begin);
    block.assign(values.begin(), values.end());
    std::ranges::sort(block);
    medians.push_back(interpolated_percentile(block, 50));
  }
  std::ranges::sort(medians);
  return medians;
}

// The largest k for which, of `count` values, the k-th from each end hold the median between them.
std::size_t sign_test_rank(std::size_t count, double risk) {
  double exactly = std::ldexp(1.0, -static_cast<int>(count));
  double at_most = exactly;
  std::size_t rank = 0;
  while (2 * at_most <= risk) {
    exactly *= static_cast<double>(count - rank) / static_cast<double>(rank + 1);
    at_most += exactly;
    ++rank;
  }
  return rank;
}

}  // namespace

double interpolated_percentile(std::span<const double> sorted, double percent) {
  const double position = static_cast<double>(sorted.size() - 1) * (percent / 100);
  const auto below = static_cast<std::size_t>(position);
  const double share = position - static_cast<double>(below);
  const double low = sorted[below];
  const double high = sorted[std::min(below + 1, sorted.size() - 1)];
  // From the nearer sample, so that rounding never leaves the range of the two.
  return share < 0.5 ? low + ((high - low) * share) : high - ((high - low) * (1 - share));
}

MedianEstimate estimate_median(std::span<const double> series, double risk) {
  const std::vector<double> medians = sorted_block_medians(series);
  MedianEstimate estimate{.median = interpolated_percentile(medians, 50), .bounds = std::nullopt};
  if (const std::size_t rank = sign_test_rank(medians.size(), risk); rank != 0) {
    estimate.bounds = {.low = medians[rank - 1], .high = medians[medians.size() - rank]};
  }
  return estimate;
}

}  // namespace stepwatch::detail
