#include <stepwatch/timing.hpp>

#include "base/sums.hpp"
#include "data/require.hpp"

namespace stepwatch {

using detail::to_seconds;

Seconds Distribution::total() const noexcept { return to_seconds(stats_.total_ns); }

Seconds Timing::self() const noexcept { return to_seconds(stats().self_ns); }

std::optional<Seconds> Distribution::mean() const noexcept {
  if (count() == 0) return std::nullopt;
  const bool has_others = unfinished_.count < count();
  const std::uint64_t total_ns = stats_.total_ns - (has_others ? unfinished_.total_ns : 0);
  const std::uint64_t samples = count() - (has_others ? unfinished_.count : 0);
  return Seconds(static_cast<double>(total_ns) / static_cast<double>(samples) / 1e9);
}

std::optional<Seconds> Distribution::min() const { return percentile(0); }

std::optional<Seconds> Distribution::max() const { return percentile(100); }

std::optional<Seconds> Distribution::percentile(double percent) const {
  detail::require_percentile(percent);
  if (count() == 0) return std::nullopt;
  const bool excludes_some = excluded_.count > 0 && excluded_.count < count();
  return to_seconds(excludes_some ? stats_.since(excluded_).percentile_ns(percent)
                                  : stats_.percentile_ns(percent));
}

}  // namespace stepwatch
