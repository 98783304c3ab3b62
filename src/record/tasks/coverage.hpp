// How long a set of intervals that may overlap covers the clock.
#pragma once

#include <cstdint>
#include <stepwatch/detail/cpu.hpp>
#include <utility>

namespace stepwatch::detail {

class Coverage {
 public:
  struct Totals {
    Ticks covered = 0;  // by at least one
    Ticks excess = 0;   // their sum less `covered`
  };

  void begin(Ticks now) noexcept {
    advance(now);
    ++open_;
  }
  void end(Ticks now) noexcept {
    advance(now);
    --open_;
  }
  // Since the last call.
  Totals take(Ticks now) noexcept {
    advance(now);
    return std::exchange(totals_, {});
  }

 private:
  void advance(Ticks now) noexcept {
    if (now <= since_) return;
    if (open_ > 0) {
      totals_.covered += now - since_;
      totals_.excess += (open_ - 1) * (now - since_);
    }
    since_ = now;
  }

  std::uint64_t open_ = 0;
  Ticks since_ = 0;
  Totals totals_;
};

}  // namespace stepwatch::detail
