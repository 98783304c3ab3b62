// Checks of arguments. Each throws std::invalid_argument, naming the argument.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <stdexcept>

#include "base/text.hpp"
#include "data/threshold_fields.hpp"

namespace stepwatch::detail {

template <class Value>
[[noreturn]] void refuse_argument(const char* name, const std::string& rule, Value value) {
  throw std::invalid_argument(std::string(name) + " must be " + rule + ", not " +
                              number_text(value));
}

inline void require_positive(const char* name, std::optional<double> value) {
  if (value && (*value <= 0 || !std::isfinite(*value)))
    refuse_argument(name, "a positive number", *value);
}

inline void require_amount(const char* name, std::optional<double> value) {
  if (value && (*value < 0 || !std::isfinite(*value)))
    refuse_argument(name, "finite and not negative", *value);
}

inline void require_share(const char* name, std::optional<double> value) {
  if (value && (*value < 0 || *value > 1 || std::isnan(*value)))
    refuse_argument(name, "a share from 0 to 1", *value);
}

inline void require_between(const char* name, std::optional<std::int64_t> value, std::int64_t least,
                            std::int64_t most) {
  if (value && (*value < least || *value > most))
    refuse_argument(name, "from " + std::to_string(least) + " to " + std::to_string(most), *value);
}

inline void require_percentile(double percent) {
  if (percent < 0 || percent > 100 || std::isnan(percent))
    refuse_argument("a percentile", "from 0 to 100", percent);
}

inline void require_name(const char* what, const std::optional<std::string>& text) {
  if (const char* fault = text ? name_fault(*text) : nullptr)
    throw std::invalid_argument(std::string(what) + " " + fault);
}

// Infinity turns an upper threshold off.
inline void check_thresholds(const Thresholds& thresholds) {
  for (const ThresholdField& field : kThresholdFields) {
    const double value = thresholds.*field.member;
    if (value < 0 || std::isnan(value)) refuse_argument(field.name, "a number from 0", value);
  }
  require_share("min_coverage", thresholds.min_coverage);
  require_share("min_matmul_share", thresholds.min_matmul_share);
}

}  // namespace stepwatch::detail
