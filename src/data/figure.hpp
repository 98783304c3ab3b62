// What a figure is, and how its value reads. `figures.hpp` lists them all.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <stepwatch/seconds.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

struct Unit {
  enum class Form : std::uint8_t { number, rate, time, percent, bytes };

  const char* name;
  Form form = Form::number;  // a rate's label, such as "GB/s", names its unit and follows it
  double size = 1;           // of what a rate, or a sensor's reading, is shown in
  const char* suffix = "";   // after a sensor's reading

  static const Unit kCount, kSeconds, kShare, kBytes, kPerSecond, kTeraflops, kBytesPerSecond,
      kCores, kJoules, kMegahertz, kCelsius, kWatts, kMask;
};

inline constexpr Unit Unit::kCount{"count"};
inline constexpr Unit Unit::kSeconds{"seconds", Form::time};
inline constexpr Unit Unit::kShare{"share of 1", Form::percent, 0.01, "%"};
inline constexpr Unit Unit::kBytes{"bytes", Form::bytes, 1U << 20U, " MiB"};
inline constexpr Unit Unit::kPerSecond{"per second", Form::rate, 1, " a second"};
inline constexpr Unit Unit::kTeraflops{"TFLOP/s", Form::rate};
inline constexpr Unit Unit::kBytesPerSecond{"bytes per second", Form::rate, 1e9};
inline constexpr Unit Unit::kCores{"cores", Form::number, 1, " cores"};
inline constexpr Unit Unit::kJoules{"joules", Form::number, 1, " J"};
inline constexpr Unit Unit::kMegahertz{"MHz", Form::number, 1, " MHz"};
inline constexpr Unit Unit::kCelsius{"degrees Celsius", Form::number, 1, " C"};
inline constexpr Unit Unit::kWatts{"watts", Form::number, 1, " W"};
inline constexpr Unit Unit::kMask{"bit mask"};

// Whether a figure is among the few that open the report, `top` and the page.
struct InSummary {
  bool shown = true;
  const char* unless = nullptr;  // the key of a figure that says more, when that has a value
};
inline constexpr InSummary kNotInSummary{.shown = false};
constexpr InSummary unless(const char* key) { return {.unless = key}; }

struct Figure {
  const char* key;    // for programs: in JSON, Python, flat metrics, tables and metrics' names
  const char* label;  // for people: in the terminal and on the page
  const Unit& unit;
  const char* help;  // the page's tooltip, Prometheus's HELP, and the reference's entry
  InSummary summary{};

  [[nodiscard]] bool is_always_in_summary() const {
    return summary.shown && summary.unless == nullptr;
  }
  // "31.2%"; empty when absent, and a grid leaves an empty column out.
  [[nodiscard]] std::string format(std::optional<double> value, bool unicode = false) const;
  // "MFU 31.2%", "1,500 tokens/s"
  [[nodiscard]] std::string phrase(double value, bool unicode) const;
};

// One that is worked out from a `Source`.
template <class Source>
struct FigureOf : Figure {
  using Getter = std::optional<double> (*)(const Source&);  // absent when it was not measured

  constexpr FigureOf(const Figure& same, Getter getter) : Figure(same), value(getter) {}
  constexpr FigureOf(const char* name, const char* shown_as, const Unit& in, Getter getter,
                     const char* meaning, InSummary place = {})
      : FigureOf({name, shown_as, in, meaning, place}, getter) {}

  Getter value;
};

// One that is recorded, and so written through its `member` too.
template <class Member>
struct StoredFigure : Figure {
  constexpr StoredFigure(const char* name, const char* shown_as, const Unit& in, Member held,
                         const char* meaning, InSummary place = {})
      : Figure{name, shown_as, in, meaning, place}, member(held) {}

  Member member;
};

// A `FigureOf`'s value, from a member or a method that gives a number or a time, or nothing.
template <auto Member, class Source>
std::optional<double> from(const Source& source) {
  const std::optional held = std::invoke(Member, source);
  if (!held) return std::nullopt;
  if constexpr (requires { held->count(); }) {
    return Seconds(*held).count();
  } else {
    return static_cast<double>(*held);
  }
}

// The key must be in the table.
template <class Table>
constexpr const auto& find_figure(const Table& table, std::string_view key) {
  return table.at(
      static_cast<std::size_t>(std::ranges::find(table, key, &Figure::key) - table.begin()));
}

struct FigureValue {
  const Figure& figure;
  double value;
};

// Which of a table's figures are wanted.
enum class Figures : std::uint8_t { all, summary };

template <class Table, class Source>
std::optional<double> value_if_among(Figures wanted, const FigureOf<Source>& figure,
                                     const Table& table, const Source& source) {
  const auto [shown, better] = figure.summary;
  const bool is_left_out =
      !shown || (better != nullptr && find_figure(table, better).value(source));
  return wanted == Figures::summary && is_left_out ? std::nullopt : figure.value(source);
}

// Those that have a value.
template <class Table, class Source>
std::vector<FigureValue> measured(const Table& table, const Source& source,
                                  Figures wanted = Figures::all) {
  std::vector<FigureValue> found;
  for (const auto& figure : table) {
    if (const auto value = value_if_among(wanted, figure, table, source))
      found.push_back({figure, *value});
  }
  return found;
}

}  // namespace stepwatch::detail
