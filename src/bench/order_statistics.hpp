// Percentiles, and an interval for a median that assumes no distribution.
#pragma once

#include <optional>
#include <span>

namespace stepwatch::detail {

// `sorted` is not empty.
double interpolated_percentile(std::span<const double> sorted, double percent);

struct MedianEstimate {
  struct Bounds {
    double low = 0;
    double high = 0;
  };

  double median = 0;
  std::optional<Bounds> bounds;  // absent when the series is too short for the risk
};

// The bounds miss the true median with a chance of at most `risk`. Noise comes in bursts, so the
// evidence is not the values but the medians of a few consecutive blocks of them, and the bounds
// are those of a sign test on the blocks. `series` is in time order, and not empty.
MedianEstimate estimate_median(std::span<const double> series, double risk);

}  // namespace stepwatch::detail
