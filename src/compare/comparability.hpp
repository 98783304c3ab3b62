// Which figures two runs define differently.
#pragma once

#include <optional>
#include <set>
#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

struct Comparability {
  std::set<std::string> incomparable;  // as a Definition's `figure`
  std::optional<Finding> finding;      // when there are any
};

Comparability comparability_of(const Run& baseline, const Run& candidate);

}  // namespace stepwatch::detail
