#include "auto/work/signature.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

namespace stepwatch::python {
namespace {

constexpr std::size_t kMostFittedInputs = 5;

double elements_of(std::span<const std::int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

double elements_of_a_row(const Shape& shape) {
  return shape.empty() ? 1 : elements_of(std::span(shape).subspan(1));
}

void add_features_of_list(const std::vector<Shape>& items, std::vector<double>& terms) {
  Shape largest = items.front();
  double alike = 0;
  double elements = 0;
  double squares = 0;
  for (const Shape& item : items) {
    elements += elements_of(item);
    squares += elements_of(item) * elements_of_a_row(item);
    if (item.size() != largest.size()) continue;
    ++alike;
    std::ranges::transform(item, largest, largest.begin(), std::ranges::max);
  }
  const double padded = alike * elements_of(largest);
  terms.insert(terms.end(), {static_cast<double>(items.size()), elements, squares, padded});
}

}  // namespace

Hash Signature::hash_of_shapes() const {
  Hash hash = 0;
  const auto add = [&hash](const Shape& shape) {
    hash = std::accumulate(shape.begin(), shape.end(), mixed(hash, shape.size()), mixed);
  };
  for (const Input& input : inputs) {
    add(input.shape);
    std::ranges::for_each(input.items, add);
  }
  return hash;
}

std::vector<double> Signature::features() const {
  struct Size {
    double rows = 0;
    double row = 0;  // the elements of one
  };
  std::vector<double> terms{1};
  std::vector<Size> sizes;
  for (const Input& input : std::span(inputs).first(std::min(inputs.size(), kMostFittedInputs))) {
    auto& [rows, row] = sizes.emplace_back();
    if (!input.items.empty()) {
      add_features_of_list(input.items, terms);
      continue;
    }
    if (!input.shape.empty()) {
      rows = static_cast<double>(input.shape.front());
      row = elements_of_a_row(input.shape);
    }
    // Attention is quadratic in a sequence's length, which may be the first axis.
    terms.insert(terms.end(), {rows, rows * row, rows * row * row, rows * rows * row});
  }
  // And one sequence may attend to another.
  for (auto one = sizes.begin(); one != sizes.end(); ++one) {
    for (auto other = one + 1; other != sizes.end(); ++other)
      terms.push_back(one->rows * one->row * other->row);
  }
  return terms;
}

}  // namespace stepwatch::python
