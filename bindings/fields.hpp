// Reads Python's named values into C++ fields. A TypeError names the one of a wrong type.
#pragma once

#include <type_traits>

#include "bindings.hpp"

namespace stepwatch::python {

[[noreturn]] inline void refuse_type(const std::string& name, const char* wanted,
                                     nb::handle value) {
  const std::string message = name + " must be " + wanted + ", not " + nb::inst_name(value).c_str();
  throw nb::type_error(message.c_str());
}

template <class Field>
constexpr const char* wanted_for() {
  if (std::is_same_v<Field, bool>) return "True or False";
  if (std::is_integral_v<Field>) return std::is_signed_v<Field> ? "an int" : "an int from 0";
  if (std::is_same_v<Field, std::string>) return "a str";
  if (std::is_same_v<Field, std::vector<std::string>>) return "a list of str";
  if (std::is_same_v<Field, Model>) return "a Model";
  return std::is_same_v<Field, Thresholds> ? "a Thresholds" : "a number";
}

template <class Field>
Field read_field(const std::string& name, nb::handle value) {
  if constexpr (std::is_enum_v<Field>) {
    return nb::detail::make_caster<Field>::parse(read_field<std::string>(name, value));
  } else {
    try {
      return nb::cast<Field>(value);
    } catch (const nb::cast_error&) {
      refuse_type(name, wanted_for<Field>(), value);
    }
  }
}

// A function's arguments, as its `locals()`.
struct Keywords {
  template <class Field>
  void read(const char* name, Field& field) const {
    field = read_field<Field>(name, given[name]);
  }
  // One that is missing or None leaves the field as it is.
  template <class Field>
  void read(const char* name, std::optional<Field>& field) const {
    const nb::object value = given.get(name, nb::none());
    if (!value.is_none()) field = read_field<Field>(name, value);
  }

  const nb::dict& given;
};

}  // namespace stepwatch::python
