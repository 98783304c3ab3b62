// JSON as Python writes it: the standard, and NaN and Infinity.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

struct JsonValue {
  enum class Kind : std::uint8_t { null, boolean, number, string, array, object };

  Kind kind = Kind::null;
  double number = 0;             // NaN where a double cannot hold it
  std::string text;              // a string's characters, or how another scalar was written
  std::string key;               // in the object that holds it
  std::vector<JsonValue> items;  // of an array or an object

  // The last member of that name, which is the one that Python keeps.
  [[nodiscard]] const JsonValue* find(std::string_view name) const;
};

// Skips a UTF-8 byte order mark. Throws std::invalid_argument with the line and column of a fault.
JsonValue read_json(std::string_view text);

// Short and in ASCII, for a message.
std::string quote_briefly(std::string_view text);
std::string describe_json(const JsonValue& value);

}  // namespace stepwatch::detail
