// Least squares, one observation at a time, that knows which points its observations cover.
#pragma once

#include <cmath>
#include <numeric>
#include <vector>

namespace stepwatch::python {

class LeastSquares {
 public:
  using Vector = std::vector<double>;

  struct Fitted {
    double value;
    double leverage;  // 1 at a point seen once, and more further out
  };

  explicit LeastSquares(const Vector& first) : weights_(first.size()) {
    constexpr double kPrior = 1e9;  // the leverage in a direction that no observation has
    for (const double each : first) {
      inverse_.emplace_back(first.size())[units_.size()] = kPrior;
      units_.push_back(each != 0 ? 1 / each : 1);
    }
  }

  [[nodiscard]] Fitted at(const Vector& features) const {
    const auto [point, norm] = scaled(features);
    return {.value = dot(weights_, point) * norm, .leverage = dot(point, gain_at(point))};
  }

  void add(const Vector& features, double value) {
    const auto [point, norm] = scaled(features);
    const Vector gain = gain_at(point);
    const double share = 1 / (1 + dot(point, gain));
    const double error = ((value / norm) - dot(weights_, point)) * share;
    for (std::size_t row = 0; row < gain.size(); ++row) {
      weights_[row] += error * gain[row];
      for (std::size_t column = 0; column < gain.size(); ++column)
        inverse_[row][column] -= share * (gain[row] * gain[column]);
    }
  }

 private:
  static double dot(const Vector& left, const Vector& right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
  }

  [[nodiscard]] Vector gain_at(const Vector& point) const {
    Vector gain;
    gain.reserve(inverse_.size());
    for (const Vector& row : inverse_) gain.push_back(dot(row, point));
    return gain;
  }

  // To a length of 1, so that it is relative errors that are made small.
  [[nodiscard]] std::pair<Vector, double> scaled(Vector point) const {
    point.resize(units_.size());
    for (std::size_t at = 0; at < point.size(); ++at) point[at] *= units_[at];
    const double length = std::sqrt(dot(point, point));
    const double norm = length != 0 ? length : 1;
    for (double& each : point) each /= norm;
    return {std::move(point), norm};
  }

  Vector units_;
  Vector weights_;
  std::vector<Vector> inverse_;
};

}  // namespace stepwatch::python
