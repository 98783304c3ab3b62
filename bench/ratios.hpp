// Runs cases in random order, round after round, and prints each as a ratio to a floor.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace bench {

struct Case {
  std::string name;
  std::function<void(benchmark::State&)> loop;
  std::optional<double> bar = std::nullopt;  // the highest ratio allowed
  bool must_scale = false;                   // two threads within 10% of one
};

// The first case is the floor. Each runs on one thread and, if asked, on two.
void print_ratios(const std::string& title, const std::vector<Case>& cases, bool two_threads);

}  // namespace bench
