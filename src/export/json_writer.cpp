#include "export/json_writer.hpp"

#include <array>
#include <charconv>
#include <cmath>

#include "record/text.hpp"

namespace stepwatch::detail {
namespace {

void append_code_unit(std::string& text, char32_t unit) {
  constexpr std::string_view kHex = "0123456789abcdef";
  text += "\\u";
  for (const unsigned shift : {12U, 8U, 4U, 0U}) text += kHex[(unit >> shift) & 0xFU];
}

}  // namespace

void JsonWriter::literal(std::string_view text) {
  if (needs_comma_) text_ += ", ";
  text_ += text;
  needs_comma_ = true;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  value(name);
  text_ += ": ";
  needs_comma_ = false;
  return *this;
}

// All ASCII, so that it survives any encoding and cannot drive a terminal.
void JsonWriter::value(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const char32_t character = take_character(text).value_or(U'\uFFFD');
    if (character >= 0x10000) {
      append_code_unit(quoted, 0xD800 + ((character - 0x10000) >> 10U));
      append_code_unit(quoted, 0xDC00 + (character & 0x3FFU));
    } else if (character < 0x20 || character >= 0x7F) {
      append_code_unit(quoted, character);
    } else {
      if (character == '"' || character == '\\') quoted += '\\';
      quoted += static_cast<char>(character);
    }
  }
  literal(quoted + '"');
}

void JsonWriter::value(double number) {
  if (!std::isfinite(number)) {
    null();
    return;
  }
  std::array<char, 32> text{};
  // Otherwise 100000 tokens would be written "1e+05".
  const bool whole = std::abs(number) < 1e15 && std::floor(number) == number;
  const auto written =
      whole ? std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed)
            : std::to_chars(text.begin(), text.end(), number);
  literal({text.data(), written.ptr});
}

}  // namespace stepwatch::detail
