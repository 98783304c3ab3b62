// The thresholds by name.
#pragma once

#include <array>
#include <stepwatch/thresholds.hpp>

namespace stepwatch::detail {

struct ThresholdField {
  const char* name;
  double Thresholds::* member;
};

// In the run file's order.
inline constexpr std::array<ThresholdField, 5> kThresholdFields{{
    {"min_coverage", &Thresholds::min_coverage},
    {"max_coverage", &Thresholds::max_coverage},
    {"min_head_to_norm", &Thresholds::min_head_to_norm},
    {"min_matmul_share", &Thresholds::min_matmul_share},
    {"max_overhead", &Thresholds::max_overhead},
}};

}  // namespace stepwatch::detail
