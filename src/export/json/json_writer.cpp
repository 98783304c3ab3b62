#include "export/json/json_writer.hpp"

#include <cmath>

#include "base/text.hpp"
#include "export/spelling.hpp"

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

// By default all ASCII, so that it survives any encoding and cannot drive a terminal.
void JsonWriter::value(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const std::string_view before = text;
    const char32_t character = take_character(text).value_or(U'\uFFFD');
    if (alphabet_ == Alphabet::utf8 && character >= 0xA0 && character != U'\uFFFD') {
      quoted += before.substr(0, before.size() - text.size());
    } else if (character >= 0x10000) {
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
  literal({});
  append_shortest(text_, number);
}

}  // namespace stepwatch::detail
