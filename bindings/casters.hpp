// How C++ types cross into Python, and what the generated stub calls them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <stdexcept>
#include <stepwatch/bench.hpp>
#include <stepwatch/model.hpp>
#include <stepwatch/profile.hpp>
#include <stepwatch/run_comparison.hpp>

namespace stepwatch::python {

namespace nb = nanobind;

// A string literal as a template's argument.
template <std::size_t Size>
struct Text : nb::detail::descr<Size - 1> {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  constexpr Text(const char (&literal)[Size]) : nb::detail::descr<Size - 1>(literal) {}
};

template <Text Name>
struct StubName {};

// Any object, which the stub declares as `Name`. Whoever reads it checks it.
template <Text Name>
using Declared = nb::typed<nb::object, StubName<Name>>;
using Any = Declared<"typing.Any">;
using FileName = nb::typed<std::filesystem::path, nb::str>;  // str | os.PathLike[str]

template <class Key, class Value>
using Dict = nb::typed<nb::dict, Key, Value>;
template <class Item>
using List = nb::typed<nb::list, Item>;
template <class... Items>
using Tuple = nb::typed<nb::tuple, Items...>;
template <class Signature>
using Callable = nb::typed<nb::callable, Signature>;

// An enum is one of a few words, given in the enumerators' order. Any other word for an argument
// raises a ValueError that lists them.
template <class Enum, Text What, Text... Words>
struct Choice {
  using Value = Enum;
  template <class>
  using Cast = Enum;
  static constexpr std::array kWords{std::string_view(Words.text)...};
  static constexpr auto Name =
      Text("typing.Literal[") + nb::detail::concat(Text("'") + Words + Text("'")...) + Text("]");

  static Enum parse(std::string_view word) {
    const auto found = std::ranges::find(kWords, word);
    if (found != kWords.end()) return static_cast<Enum>(found - kWords.begin());
    std::string message = std::string(What.text) + " must be one of ";
    for (const std::string_view each : kWords) message.append("\"").append(each).append("\", ");
    throw std::invalid_argument(message.append("not \"").append(word).append("\""));
  }

  bool from_python(nb::handle source, std::uint32_t flags,
                   nb::detail::cleanup_list* cleanup) noexcept {
    return given.from_python(source, flags, cleanup);
  }
  template <class>
  [[nodiscard]] bool can_cast() const noexcept {
    return std::ranges::find(kWords, given.value) != kWords.end();
  }
  explicit operator Enum() const { return parse(given.value); }

  static nb::handle from_cpp(Enum value, nb::rv_policy policy,
                             nb::detail::cleanup_list* cleanup) noexcept {
    if constexpr (requires { to_string(value); }) {
      return decltype(given)::from_cpp(to_string(value), policy, cleanup);
    } else {
      return decltype(given)::from_cpp(kWords[static_cast<std::size_t>(value)], policy, cleanup);
    }
  }

  nb::detail::make_caster<std::string_view> given;
};

}  // namespace stepwatch::python

namespace nanobind::detail {

namespace sw = stepwatch;
using sw::python::Choice;

// clang-format off
template <> struct type_caster<sw::Attention> : Choice<sw::Attention, "attention", "full", "halved", "exact", "none"> {};
template <> struct type_caster<sw::Bound> : Choice<sw::Bound, "bound", "compute", "memory"> {};
template <> struct type_caster<sw::Cache> : Choice<sw::Cache, "cache", "warm", "cold"> {};
template <> struct type_caster<sw::Gate> : Choice<sw::Gate, "gate", "passed", "failed", "inconclusive", "too_few_steps", "not_comparable"> {};
template <> struct type_caster<sw::Head> : Choice<sw::Head, "head", "language_model", "masked_language_model", "none"> {};
template <> struct type_caster<sw::Lookup> : Choice<sw::Lookup, "lookup", "table", "rows"> {};
template <> struct type_caster<sw::Outcome> : Choice<sw::Outcome, "outcome", "passed", "violated", "not_applicable"> {};
template <> struct type_caster<sw::Pass> : Choice<sw::Pass, "kind", "training", "prefill", "decode"> {};
template <> struct type_caster<sw::Role> : Choice<sw::Role, "role", "other", "head", "norm", "matmul"> {};
template <> struct type_caster<sw::Severity> : Choice<sw::Severity, "severity", "info", "warning", "error"> {};
template <> struct type_caster<sw::TotalSource> : Choice<sw::TotalSource, "source", "span", "passes", "operations"> {};
template <> struct type_caster<sw::Verdict> : Choice<sw::Verdict, "verdict", "faster", "slower", "same", "inconclusive"> {};
// clang-format on

template <sw::python::Text Given>
struct type_caster<sw::python::StubName<Given>> {
  static constexpr auto Name = Given + const_name("");
};

// A time is a float of seconds.
template <>
struct type_caster<sw::Seconds> {
  NB_TYPE_CASTER(sw::Seconds, const_name("float"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept {
    make_caster<double> seconds;
    if (!seconds.from_python(source, flags, cleanup)) return false;
    value = sw::Seconds(seconds.value);
    return true;
  }
  static handle from_cpp(sw::Seconds time, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyFloat_FromDouble(time.count());
  }
};

template <>
struct type_caster<sw::Comparison::Interval> {
  static constexpr auto Name = const_name("tuple[float, float]");

  static handle from_cpp(sw::Comparison::Interval interval, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return Py_BuildValue("dd", interval.low, interval.high);
  }
};

}  // namespace nanobind::detail
