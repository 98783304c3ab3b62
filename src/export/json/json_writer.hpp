// Writes JSON. What is absent or not finite becomes null.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <stepwatch/seconds.hpp>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace stepwatch::detail {

class JsonWriter {
 public:
  enum class Alphabet : std::uint8_t { ascii, utf8 };

  explicit JsonWriter(Alphabet alphabet = Alphabet::ascii) : alphabet_(alphabet) {}

  template <class Body>
  void object(Body body) {
    enclose('{', '}', body);
  }
  // One object for each item.
  template <class Range, class Fields>
  void objects(const Range& items, Fields fields) {
    enclose('[', ']', [&] {
      for (const auto& item : items) object([&] { fields(item); });
    });
  }

  JsonWriter& key(std::string_view name);
  template <class Value>
  void field(std::string_view name, const Value& held) {
    key(name).value(held);
  }

  // Null when it is empty.
  void text_or_null(std::string_view name, std::string_view text) {
    text.empty() ? key(name).null() : field(name, text);
  }
  // `held` is a pointer or an optional.
  template <class Held, class Fields>
  void object_or_null(std::string_view name, const Held& held, Fields fields) {
    held ? key(name).object([&] { fields(*held); }) : key(name).null();
  }

  void value(std::string_view text);
  void value(double number);
  void value(Seconds time) { value(time.count()); }
  template <std::integral Whole>
  void value(Whole number) {
    if constexpr (std::same_as<Whole, bool>) {
      literal(number ? "true" : "false");
    } else {
      literal(std::to_string(number));
    }
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  void value(Enum word) {
    value(to_string(word));
  }
  template <class Value>
  void value(const std::optional<Value>& held) {
    held ? value(*held) : null();
  }
  template <class Value>
  void value(const std::vector<Value>& items) {
    enclose('[', ']', [&] {
      for (const Value& item : items) value(item);
    });
  }
  template <class Value, class Order>
  void value(const std::map<std::string, Value, Order>& fields) {
    object([&] {
      for (const auto& [name, held] : fields) field(name, held);
    });
  }
  void null() { literal("null"); }

  [[nodiscard]] const std::string& text() const noexcept { return text_; }

 private:
  void literal(std::string_view text);

  template <class Body>
  void enclose(char open, char close, Body body) {
    literal({&open, 1});
    needs_comma_ = false;
    body();
    text_ += close;
    needs_comma_ = true;
  }

  Alphabet alphabet_;
  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace stepwatch::detail
