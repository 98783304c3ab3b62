// What the cost of a call can depend on: how its inputs are laid out, and their shapes.
#pragma once

#include <cstdint>
#include <vector>

namespace stepwatch::python {

using Shape = std::vector<std::int64_t>;
using Hash = std::uint64_t;

constexpr Hash mixed(Hash so_far, Hash next) {
  const Hash spread = (so_far + next + 1) * 0x9e3779b97f4a7c15U;
  return (spread ^ (spread >> 29U)) + (so_far * 31);
}

// Numbers among the inputs are left out: most are a step's or an epoch's.
struct Signature {
  struct Input {
    Shape shape{};
    std::vector<Shape> items{};  // in place of that, for a list of like items
  };

  Hash layout = 0;
  std::vector<Input> inputs{};

  [[nodiscard]] Hash hash_of_shapes() const;
  // Terms of which the call's FLOPs are likely to be a weighted sum. The layout fixes how many.
  [[nodiscard]] std::vector<double> features() const;
};

}  // namespace stepwatch::python
