// The raw statistics of a set of samples, in nanoseconds. `Timing` is its public face.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <vector>

namespace stepwatch::detail {

struct Bucket {
  std::uint64_t index : 12;
  std::uint64_t count : 52;
};

struct STEPWATCH_API DurationStats {
  std::uint64_t count = 0;
  std::uint64_t total_ns = 0;
  std::uint64_t self_ns = 0;
  // Real samples, but one that raced a collection can leave an extreme from outside this set.
  // `lowest_ns` and `highest_ns` check them against the buckets.
  std::uint64_t min_ns = 0;
  std::uint64_t max_ns = 0;
  std::vector<Bucket> buckets;  // those in use, in order

  void add(std::uint64_t ns, std::uint64_t sample_self_ns);
  // Only the bucket's own count changes.
  void count_in(unsigned index);
  void merge(const DurationStats& other);
  // The samples added since `earlier`, an older copy of these.
  [[nodiscard]] DurationStats since(const DurationStats& earlier) const;

  // These three need at least one sample.
  [[nodiscard]] std::uint64_t lowest_ns() const;
  [[nodiscard]] std::uint64_t highest_ns() const;
  [[nodiscard]] std::uint64_t percentile_ns(double percent) const;
};

}  // namespace stepwatch::detail
