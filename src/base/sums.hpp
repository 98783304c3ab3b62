// Arithmetic shared by everything that sums statistics.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <stepwatch/seconds.hpp>

namespace stepwatch::detail {

inline Seconds to_seconds(std::uint64_t ns) noexcept {
  return Seconds(static_cast<double>(ns) / 1e9);
}

inline std::uint64_t to_ns(Seconds time) noexcept {
  return static_cast<std::uint64_t>(std::llround(time.count() * 1e9));
}

// Sticks at the top, 584 years in nanoseconds, instead of wrapping to a small number.
inline void accumulate(std::uint64_t& total, std::uint64_t amount) noexcept {
  if (__builtin_add_overflow(total, amount, &total)) {
    total = std::numeric_limits<std::uint64_t>::max();
  }
}

// What is absent adds nothing.
inline void accumulate(std::optional<double>& total, std::optional<double> amount) noexcept {
  if (amount) total = total.value_or(0) + *amount;
}

// Absent when either is, or when there is nothing to divide by.
inline std::optional<double> ratio(std::optional<double> amount,
                                   std::optional<double> whole) noexcept {
  return amount && whole && *whole > 0 ? std::optional(*amount / *whole) : std::nullopt;
}

inline std::uint64_t minus_or_zero(std::uint64_t value, std::uint64_t less) noexcept {
  return value > less ? value - less : 0;
}

}  // namespace stepwatch::detail
