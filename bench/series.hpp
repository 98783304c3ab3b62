// Seeded step times with a known amount of noise, for the trials of the slowdown detector.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <random>

namespace bench {

struct Noise {
  const char* name;
  double deviation = 0.03;
  double correlation = 0;  // of one step with the next
  bool heavy_tails = false;
  unsigned spike_period = 0;

  // The bars on finding a slowdown are for these. With more noise it only has to stay quiet.
  [[nodiscard]] constexpr bool is_usual() const { return deviation <= 0.03 && correlation <= 0.8; }
};

inline constexpr std::array kNoises{
    Noise{.name = "3% noise"},
    Noise{.name = "3%, correlated 0.5", .correlation = 0.5},
    Noise{.name = "3%, correlated 0.8", .correlation = 0.8},
    Noise{.name = "3%, heavy tails (t, 3 d.f.)", .heavy_tails = true},
    Noise{.name = "3%, a 3x spike every 10 steps", .spike_period = 10},
    Noise{.name = "3%, all three (0.5, every 50)",
          .correlation = 0.5,
          .heavy_tails = true,
          .spike_period = 50},
    Noise{.name = "3%, correlated 0.9", .correlation = 0.9},
    Noise{.name = "6% noise", .deviation = 0.06},
    Noise{.name = "10% noise", .deviation = 0.1},
    Noise{.name = "10%, correlated 0.5", .deviation = 0.1, .correlation = 0.5},
    Noise{.name = "20% noise", .deviation = 0.2},
};

// Steps of about 100 ms. The engine's own bits are used, so that every library gives the same.
class Series {
 public:
  Series(const Noise& noise, std::uint64_t seed) : noise_(noise), bits_(seed), state_(draw()) {}

  double next() {
    const double phi = noise_.correlation;
    state_ = (phi * state_) + (std::sqrt(1 - (phi * phi)) * draw());
    const bool spike = noise_.spike_period != 0 && ++steps_ % noise_.spike_period == 0;
    return (spike ? 0.3 : 0.1) * std::exp(noise_.deviation * state_);
  }

 private:
  double uniform() { return (static_cast<double>(bits_() >> 11U) + 0.5) * 0x1p-53; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::acos(-1.0) * uniform());
  }
  // With a variance of 1.
  double draw() {
    const double value = normal();
    if (!noise_.heavy_tails) return value;
    double squares = 0;
    for (int degree = 0; degree < 3; ++degree) squares += std::pow(normal(), 2);
    return value / std::sqrt(squares);
  }

  Noise noise_;
  std::mt19937_64 bits_;
  double state_;
  std::uint64_t steps_ = 0;
};

}  // namespace bench
