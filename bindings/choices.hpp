// Reads an argument that is one of a few words. Throws std::invalid_argument, which lists them.
#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace stepwatch::python {

template <class Value, std::size_t Size>
Value chosen(const char* what, std::string_view given,
             const std::array<std::pair<std::string_view, Value>, Size>& choices) {
  std::string known;
  for (const auto& [name, value] : choices) {
    if (name == given) return value;
    known.append(known.empty() ? "\"" : ", \"").append(name).append("\"");
  }
  throw std::invalid_argument(std::string(what) + " must be one of " + known + ", not \"" +
                              std::string(given) + "\"");
}

template <class Value, class... Others>
Value named_value(const char* what, std::string_view given, Value first, Others... others) {
  return chosen(
      what, given,
      std::array{std::pair(to_string(first), first), std::pair(to_string(others), others)...});
}

}  // namespace stepwatch::python
