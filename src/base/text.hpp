// Text, whatever the locale: checking users' names, making them safe to print, and taking it apart.
#pragma once

#include <array>
#include <charconv>
#include <optional>
#include <stepwatch/timing.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

// Removes one character from the front of `text`. Where that is not UTF-8, removes one byte and
// gives nothing.
std::optional<char32_t> take_character(std::string_view& text) noexcept;

// Why `name` cannot be used; null when it can.
const char* name_fault(std::string_view name) noexcept;

// Replaces each stray byte with U+FFFD.
std::string repair_utf8(std::string_view text);

// Spells out control characters and stray bytes, so that text cannot drive a terminal.
// With `ascii`, spells out every other character too.
std::string printable(std::string_view text, bool ascii = false);

// "forward > attention"
std::string path_text(const Path& path);
std::string printable(const Path& path, bool ascii = false);

// Of ASCII letters only.
constexpr char lower_case(char letter) noexcept {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}
std::string lower_case(std::string text);
std::string_view without_blanks(std::string_view text);
std::vector<std::string_view> split_at(std::string_view text, char separator);

// The number that `text` starts with.
std::optional<double> leading_number(std::string_view text);
// Absent unless all of `text` is the number.
template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// With the arguments of std::to_chars. By default, the shortest text that reads back the same.
template <class Number, class... Format>
std::string number_text(Number number, Format... format) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), number, format...).ptr};
}

}  // namespace stepwatch::detail
