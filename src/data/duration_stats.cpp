#include <algorithm>
#include <cmath>
#include <stepwatch/detail/buckets.hpp>
#include <stepwatch/detail/duration_stats.hpp>

#include "base/lists.hpp"
#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

unsigned index_of(const Bucket& bucket) { return static_cast<unsigned>(bucket.index); }

std::uint64_t if_inside(std::uint64_t ns, const Bucket& bucket) {
  return bucket_of(ns) == index_of(bucket) ? ns : bucket_middle(index_of(bucket));
}

}  // namespace

void DurationStats::count_in(unsigned index) {
  auto bucket = std::ranges::lower_bound(buckets, index, {}, index_of);
  if (bucket == buckets.end() || index_of(*bucket) != index) {
    bucket = buckets.insert(bucket, {.index = index, .count = 0});
  }
  ++bucket->count;
}

void DurationStats::add(std::uint64_t ns, std::uint64_t sample_self_ns) {
  count_in(bucket_of(ns));
  min_ns = count == 0 ? ns : std::min(min_ns, ns);
  max_ns = std::max(max_ns, ns);
  ++count;
  accumulate(total_ns, ns);
  accumulate(self_ns, sample_self_ns);
}

void DurationStats::merge(const DurationStats& other) {
  if (other.count == 0) return;
  if (count == 0) {
    *this = other;
    return;
  }
  merge_sorted(buckets, other.buckets, index_of,
               [](Bucket& into, const Bucket& from) { into.count += from.count; });
  min_ns = std::min(min_ns, other.min_ns);
  max_ns = std::max(max_ns, other.max_ns);
  accumulate(count, other.count);
  accumulate(total_ns, other.total_ns);
  accumulate(self_ns, other.self_ns);
}

DurationStats DurationStats::since(const DurationStats& earlier) const {
  DurationStats added{.count = count - earlier.count,
                      .total_ns = total_ns - earlier.total_ns,
                      .self_ns = self_ns - earlier.self_ns,
                      .min_ns = min_ns,
                      .max_ns = max_ns,
                      .buckets = {}};
  added.buckets.reserve(std::min<std::size_t>(buckets.size(), added.count));
  auto before = earlier.buckets.begin();
  for (Bucket bucket : buckets) {
    if (before != earlier.buckets.end() && before->index == bucket.index) {
      bucket.count -= (before++)->count;
    }
    if (bucket.count != 0) added.buckets.push_back(bucket);
  }
  return added;
}

std::uint64_t DurationStats::lowest_ns() const {
  if (count == 1) return total_ns;
  return std::min(if_inside(min_ns, buckets.front()), total_ns / count);
}

std::uint64_t DurationStats::highest_ns() const {
  if (count == 1) return total_ns;
  return std::max(if_inside(max_ns, buckets.back()), total_ns / count);
}

std::uint64_t DurationStats::percentile_ns(double percent) const {
  // The factor keeps 99% of 100 samples at rank 99 when the product rounds up.
  const double rank = std::ceil(percent / 100 * static_cast<double>(count) * (1 - 1e-14));
  if (rank <= 1) return lowest_ns();
  if (rank >= static_cast<double>(count)) return highest_ns();
  std::uint64_t seen = 0;
  for (const Bucket& bucket : buckets) {
    seen += bucket.count;
    if (static_cast<double>(seen) >= rank) {
      return std::clamp(bucket_middle(index_of(bucket)), lowest_ns(), highest_ns());
    }
  }
  return highest_ns();
}

}  // namespace stepwatch::detail
