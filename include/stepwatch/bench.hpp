// How long a call takes, and whether another is faster:
//
//   std::cout << stepwatch::to_string(stepwatch::bench([&] { return sum(values); }));
//   stepwatch::Comparison result = stepwatch::compare(old_kernel, new_kernel, {.stream = stream});
//
// Both throw std::invalid_argument for a bad option and an Error when the device cannot be timed.
// An exception from the function passes on.
#pragma once

#include <stepwatch/detail/api.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stepwatch/bench_stats.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace stepwatch {

struct BenchOptions {
  std::string label = "bench";
  Stream stream = host_stream();  // where the function queues its work
  Cache cache = Cache::warm;
  Seconds budget{1};                     // for sampling, after the warm-up
  Seconds warmup{0.025};                 // after a first call, which is never a sample
  double precision = 0.01;               // stop early once the median is known within this share
  std::size_t min_samples = 6;           // taken even past the budget
  std::optional<std::uint64_t> batch{};  // calls in a sample; by default, enough to time well
  bool peak_memory = true;               // resets the device's peak
  Cost cost{};                           // of one call, for its rates
  std::optional<Peak>
      peak{};  // by default that of the CPU for the host, and else of local_device()
};

struct CompareOptions {
  std::string baseline_label = "baseline";
  std::string candidate_label = "candidate";
  Stream stream = host_stream();
  Cache cache = Cache::warm;
  Seconds budget{1};        // for both together
  Seconds warmup{0.025};    // for each
  double precision = 0.02;  // stop early with a verdict, and the ratio known within this share
  std::size_t min_samples = 6;
  std::optional<std::uint64_t> batch{};
  double tolerance = 0.02;              // times are the same if neither is longer by this share
  std::optional<std::uint64_t> seed{};  // of the order; by default a new one each time
};

// Of the candidate.
enum class Verdict : std::uint8_t { faster, slower, same, inconclusive };

struct Comparison {
  struct Interval {
    double low = 0;
    double high = 0;
  };

  Verdict verdict = Verdict::inconclusive;
  std::optional<double> ratio;       // candidate time / baseline time; absent if the times are zero
  std::optional<Interval> interval;  // of the ratio, at 95% or more; absent with under 6 pairs
  double tolerance = 0;
  BenchStats baseline;
  BenchStats candidate;
  std::vector<Finding> findings;
};

STEPWATCH_API std::string_view to_string(Verdict verdict) noexcept;
STEPWATCH_API std::string to_string(const Comparison& comparison);

// Makes the compiler compute `value`, and forget what it knows of memory that `value` is part of.
template <class Value>
void do_not_optimize(const Value& value) noexcept {
  asm volatile("" : : "r"(std::addressof(value)) : "memory");
}

namespace detail {

// Calls a function that many times.
using Repeater = std::function<void(std::uint64_t calls)>;

template <class Function>
Repeater repeater(Function& function) {
  return [&function](std::uint64_t calls) {
    for (; calls != 0; --calls) {
      if constexpr (std::is_void_v<std::invoke_result_t<Function&>>) {
        function();
      } else {
        do_not_optimize(function());
      }
    }
  };
}

// For a peak that the stream does not know, such as that of a framework's allocator.
struct PeakProbe {
  std::function<bool()> reset;  // false if it cannot be
  std::function<std::optional<PeakMemory>()> read;
};

STEPWATCH_API BenchStats run_bench(const Repeater& repeat, const BenchOptions& options);
STEPWATCH_API BenchStats run_bench(const Repeater& repeat, const BenchOptions& options,
                                   const PeakProbe& peak);
STEPWATCH_API Comparison run_compare(const Repeater& baseline, const Repeater& candidate,
                                     const CompareOptions& options);

}  // namespace detail

// The time of one call. What the function returns is kept from the optimiser.
template <std::invocable Function>
[[nodiscard]] BenchStats bench(Function&& function, const BenchOptions& options = {}) {
  return detail::run_bench(detail::repeater(function), options);
}

// Times the two in pairs, each pair in random order, so that drift and noise fall on both alike.
template <std::invocable Baseline, std::invocable Candidate>
[[nodiscard]] Comparison compare(Baseline&& baseline, Candidate&& candidate,
                                 const CompareOptions& options = {}) {
  return detail::run_compare(detail::repeater(baseline), detail::repeater(candidate), options);
}

}  // namespace stepwatch
