// The log-linear scale of every histogram. It is part of the run file's format.
#pragma once

#include <bit>
#include <cstdint>

namespace stepwatch::detail {

// 64 buckets to each doubling put a bucket's middle within 0.8% of everything in it.
inline constexpr unsigned kBucketsPerPage = 64;
inline constexpr unsigned kPageCount = 59;
inline constexpr unsigned kBucketCount = kPageCount * kBucketsPerPage;

// Up to 128 ns each value has its own bucket. Above, a double's exponent and first six bits are the
// scale, and converting to one is faster than the bit scan that every x86 CPU has.
constexpr unsigned bucket_of(std::uint64_t ns) noexcept {
  constexpr unsigned kFirstExponent = 1023 + 5;
  const auto bits =
      std::bit_cast<std::uint64_t>(static_cast<double>(static_cast<std::int64_t>(ns)));
  const auto scaled = static_cast<unsigned>(bits >> 46U) - (kFirstExponent * kBucketsPerPage);
  return ns < kBucketsPerPage ? static_cast<unsigned>(ns) : scaled;
}

constexpr std::uint64_t bucket_middle(unsigned bucket) noexcept {
  if (bucket < 2 * kBucketsPerPage) return bucket;
  const unsigned shift = (bucket / kBucketsPerPage) - 1;
  const std::uint64_t lowest = std::uint64_t{bucket - (shift * kBucketsPerPage)} << shift;
  return lowest + (std::uint64_t{1} << (shift - 1));
}

}  // namespace stepwatch::detail
