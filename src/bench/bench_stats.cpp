#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <stepwatch/bench_stats.hpp>
#include <utility>

#include "base/units.hpp"
#include "bench/order_statistics.hpp"
#include "data/require.hpp"

namespace stepwatch {

BenchStats::BenchStats(std::string label, std::vector<Seconds> times)
    : BenchStats(std::move(label), std::move(times), {}) {}

BenchStats::BenchStats(std::string label, std::vector<Seconds> times, detail::BenchNotes notes)
    : label_(std::move(label)), times_(std::move(times)), notes_(std::move(notes)) {
  sorted_.reserve(times_.size());
  for (const Seconds time : times_) {
    if (!std::isfinite(time.count()) || time.count() < 0) {
      throw std::invalid_argument("a time is finite and not negative, but the one at index " +
                                  std::to_string(sorted_.size()) + " is " +
                                  detail::format_number(time.count()));
    }
    sorted_.push_back(time.count());
  }
  std::ranges::sort(sorted_);
}

std::optional<Seconds> BenchStats::mean() const {
  if (sorted_.empty()) return std::nullopt;
  const long double total = std::accumulate(sorted_.begin(), sorted_.end(), 0.0L);
  const auto mean = static_cast<double>(total / static_cast<long double>(sorted_.size()));
  return Seconds(std::clamp(mean, sorted_.front(), sorted_.back()));
}

std::optional<Seconds> BenchStats::percentile(double percent) const {
  detail::require_percentile(percent);
  if (sorted_.empty()) return std::nullopt;
  return Seconds(detail::interpolated_percentile(sorted_, percent));
}

}  // namespace stepwatch
