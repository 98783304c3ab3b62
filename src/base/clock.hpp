// A recorder's clock: the CPU's counter where it can be trusted, else the kernel's.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <stepwatch/detail/cpu.hpp>
#include <stepwatch/manual_clock.hpp>
#include <string>

namespace stepwatch::detail {

struct ClockChoice {
  bool counter = false;
  std::string name;
  std::string reason;
};

// Made once for the process.
const ClockChoice& clock_choice();

double unix_seconds() noexcept;

// The mean time of one reading, as a section takes it, over so many in a row.
double time_clock_reads_ns(int reads);

class Clock {
 public:
  explicit Clock(std::optional<ManualClock> manual = std::nullopt);

  [[nodiscard]] Ticks now() const noexcept { return counter_ ? read_counter() : now_slowly(); }
  [[nodiscard]] std::uint64_t scale() const noexcept {
    const std::uint64_t known = final_scale_.load(std::memory_order_relaxed);
    return known != 0 ? known : scale_slowly();
  }
  // Whether inline code may read the counter itself and keep scale(), which no longer changes.
  [[nodiscard]] bool allows_fast_path() const noexcept;

  // 0 when `end` is the earlier, as it can be by a few ticks across cores.
  [[nodiscard]] std::uint64_t ns_between(Ticks start, Ticks end) const noexcept {
    return end > start ? to_ns(end - start) : 0;
  }
  [[nodiscard]] std::uint64_t to_ns(Ticks ticks) const noexcept {
    // Unlike scale_ticks, for any length of time.
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(ticks) * scale()) >> kScaleBits);
  }
  [[nodiscard]] bool is_manual() const noexcept { return manual_.has_value(); }
  [[nodiscard]] Ticks origin() const noexcept { return origin_; }
  [[nodiscard]] std::uint64_t since_origin_ns(Ticks moment) const noexcept {
    return ns_between(origin_, moment);
  }

 private:
  [[nodiscard]] Ticks now_slowly() const noexcept;
  [[nodiscard]] std::uint64_t scale_slowly() const noexcept;

  mutable std::atomic<std::uint64_t> final_scale_{0};
  std::optional<ManualClock> manual_;
  bool counter_;
  Ticks origin_;
};

}  // namespace stepwatch::detail
