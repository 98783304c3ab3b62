// Checks of numeric arguments. Each throws std::invalid_argument, naming the argument.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace stepwatch::detail {

template <class Value>
[[noreturn]] void refuse_argument(const char* name, const std::string& rule, Value value) {
  std::ostringstream message;
  message << name << " must be " << rule << ", not " << value;
  throw std::invalid_argument(message.str());
}

inline void require_positive(const char* name, std::optional<double> value) {
  if (value && !(*value > 0 && std::isfinite(*value)))
    refuse_argument(name, "a positive number", *value);
}

inline void require_amount(const char* name, std::optional<double> value) {
  if (value && !(*value >= 0 && std::isfinite(*value)))
    refuse_argument(name, "a number from 0", *value);
}

inline void require_between(const char* name, std::optional<std::int64_t> value, std::int64_t least,
                            std::int64_t most) {
  if (value && (*value < least || *value > most))
    refuse_argument(name, "from " + std::to_string(least) + " to " + std::to_string(most), *value);
}

}  // namespace stepwatch::detail
