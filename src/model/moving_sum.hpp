// Sums over the last few values, in constant time a value.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "base/sums.hpp"

namespace stepwatch::detail {

// A sum that keeps what rounding takes from it, so that a huge value can be taken out again.
class CompensatedSum {
 public:
  void add(double value) noexcept {
    const double sum = rounded_ + value;
    const double taken = sum - rounded_;
    lost_ += (rounded_ - (sum - taken)) + (value - taken);
    rounded_ = sum;
  }

  [[nodiscard]] double value() const noexcept { return rounded_ + lost_; }

 private:
  double rounded_ = 0;
  double lost_ = 0;
};

// Each lap of the ring is summed afresh, so that no error outlives its lap.
class MovingSum {
 public:
  explicit MovingSum(std::size_t window) : window_(window) {}

  void add(double value) {
    if (values_.size() < window_) values_.push_back(0);
    earlier_lap_.add(-std::exchange(values_[next_], value));
    this_lap_.add(value);
    if (++next_ < window_) return;
    next_ = 0;
    earlier_lap_ = std::exchange(this_lap_, {});
  }

  [[nodiscard]] std::size_t size() const noexcept { return values_.size(); }
  [[nodiscard]] double sum() const noexcept {
    return std::max(earlier_lap_.value(), 0.0) + this_lap_.value();
  }

 private:
  std::size_t window_;
  std::vector<double> values_;
  std::size_t next_ = 0;
  CompensatedSum earlier_lap_;
  CompensatedSum this_lap_;
};

// Work over time, of those of the last steps that had that work.
class MovingRate {
 public:
  explicit MovingRate(std::size_t window) : amount_(window), ns_(window) {}

  void add(std::optional<double> amount, double ns) {
    amount_.add(amount.value_or(0));
    ns_.add(amount ? ns : 0);
  }

  [[nodiscard]] std::optional<double> per_second() const {
    return ratio(amount_.sum(), ns_.sum() / 1e9);
  }

 private:
  MovingSum amount_;
  MovingSum ns_;
};

}  // namespace stepwatch::detail
