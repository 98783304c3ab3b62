// Lets a few things through at once, and then one in each period.
#pragma once

#include <algorithm>
#include <cstdint>

namespace stepwatch::detail {

class RateLimiter {
 public:
  RateLimiter(std::uint64_t burst, std::uint64_t period_ns)
      : burst_(burst), period_ns_(period_ns) {}

  [[nodiscard]] bool has_room(std::uint64_t now_ns) const {
    return spent_until_ns_ <= now_ns + ((burst_ - 1) * period_ns_);
  }
  bool take(std::uint64_t now_ns) {
    if (!has_room(now_ns)) return false;
    spent_until_ns_ = std::max(spent_until_ns_, now_ns) + period_ns_;
    return true;
  }

 private:
  std::uint64_t burst_;
  std::uint64_t period_ns_;
  std::uint64_t spent_until_ns_ = 0;
};

}  // namespace stepwatch::detail
