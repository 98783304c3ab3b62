// What a step got done:
//
//   stepwatch::work({.tokens = real, .padded_tokens = rows * width, .samples = rows});
#pragma once

#include <optional>

namespace stepwatch {

// An amount that was never given is absent, not zero.
struct Work {
  // The initialisers keep -Wmissing-field-initializers quiet for callers.
  // NOLINTBEGIN(readability-redundant-member-init)
  std::optional<double> tokens{};         // without padding
  std::optional<double> padded_tokens{};  // all positions processed, padding included
  std::optional<double> samples{};
  std::optional<double> flops{};
  std::optional<double> bytes{};
  // NOLINTEND(readability-redundant-member-init)

  bool operator==(const Work&) const = default;
};

}  // namespace stepwatch
