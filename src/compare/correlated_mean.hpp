// The mean of a series whose neighbours are alike, and how far to trust it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <stepwatch/run_comparison.hpp>

namespace stepwatch::detail {

// A shorter series says too little about its own noise.
inline constexpr std::size_t kShortestSeries = 20;

// Such as the seconds and the tokens of some steps.
struct Measured {
  double amount = 0;
  double weight = 0;
};

struct MeanEstimate {
  double mean = 0;                 // all the amounts over all the weights
  std::optional<double> variance;  // of the mean
  double persistence = 0;          // the correlation of one 32nd of the series with the next
};

// `series` is in time order. Absent when it has no weight.
std::optional<MeanEstimate> estimate_mean(std::span<const Measured> series);

// Of two independent series of seconds.
TimeChange change_between(const std::optional<MeanEstimate>& before,
                          const std::optional<MeanEstimate>& after);

// Of an interval of the candidate's time over the baseline's.
Verdict verdict_of(Comparison::Interval interval, double tolerance);

// How many leading values are plainly higher than the rest: at most a quarter of them.
std::size_t unsettled_start(std::span<const double> values);

}  // namespace stepwatch::detail
