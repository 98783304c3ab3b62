// A payload's fields are listed once, as a function of a writer or a reader:
//
//   constexpr auto kNoteFields = [](auto& io, auto& note) {
//     io(note.step, note.text);
//     if (io.at_end()) return;  // an earlier release stopped here
//     io.list(note.places, [&](auto& place) { io(place.path, place.ns); });
//   };
//   const Note same = decode<Note>(kNoteFields, encode(kNoteFields, note), paths);
//
// A field's type decides its encoding. docs/reference/format.md has the encodings.
#pragma once

#include <climits>
#include <cmath>
#include <concepts>
#include <optional>
#include <utility>

#include "base/sums.hpp"
#include "base/text.hpp"
#include "format/encoding/values.hpp"

namespace stepwatch::detail {

// FieldReader says what each member is for.
class FieldWriter {
 public:
  void operator()(const auto&... values) { (put(values), ...); }
  void name(const std::string& value) { put(value); }
  void finite(const auto&... values) { (out_.real(values), ...); }
  void difference(std::uint64_t value, std::uint64_t base) { out_.difference(value, base); }
  void flags(bool first, bool second) { out_.number((first ? 1U : 0U) | (second ? 2U : 0U)); }
  void cost(std::optional<double> flops, std::optional<double> bytes) {
    write_work(out_, {.flops = flops, .bytes = bytes});
  }
  void tail(const StepRow& row) { write_row_tail(out_, row); }
  void timeline(const StepRow& row) { write_row_timeline(out_, row); }
  template <class Enum>
  bool choice(Enum value, Enum /*last*/) {
    out_.number(static_cast<std::uint64_t>(value));
    return true;
  }

  void optional(auto& value, auto fields) {
    put(value.has_value());
    if (value) fields(*value);
  }
  void list(auto& items, auto fields) {
    out_.number(items.size());
    for (auto& item : items) fields(item);
  }
  void map(auto& items, auto fields) {
    list(items, [&](auto& item) { fields(item.first, item.second); });
  }
  template <class Object>
  void members(const auto& table, const std::optional<Object>& object) {
    out_.number(object ? table.size() : 0);
    if (!object) return;
    for (const auto& row : table) put((*object).*row.member);
  }

  static constexpr bool at_end() { return false; }
  static void require(bool /*holds*/, const char* /*fault*/) {}
  static void skip_item() {}

  [[nodiscard]] const std::string& bytes() const { return out_.bytes(); }

 private:
  void put(std::integral auto value) { out_.number(static_cast<std::uint64_t>(value)); }
  void put(double value) { out_.real(value); }
  void put(Seconds time) { out_.number(to_ns(time)); }
  void put(const std::string& text) { out_.text(text); }
  void put(std::optional<std::uint64_t> value) { out_.number(value ? *value + 1 : 0); }
  void put(std::optional<int> value) {
    out_.number(value >= 0 ? static_cast<std::uint64_t>(value.value_or(0)) + 1 : 0);
  }
  void put(const DurationStats& stats) { write_duration_stats(out_, stats); }
  void put(const Work& work) { write_work(out_, work); }
  void put(const StepRow& row) { write_row(out_, row, {}); }
  void put(const Shares& shares) { write_shares(out_, shares); }
  void put(const std::vector<std::string>& texts) {
    list(texts, [this](const std::string& text) { put(text); });
  }

  ByteWriter out_;
};

// Throws Malformed. It ignores the bytes after the last field, which are of a later release.
class FieldReader {
 public:
  FieldReader(std::string_view payload, PathList& paths) : in_(payload), paths_(paths) {}

  void operator()(auto&... values) { (get(values), ...); }
  // Text that a recorder would take as a name.
  void name(std::string& value) {
    value = in_.text();
    if (const char* fault = name_fault(value)) throw Malformed(std::string("a name ") + fault);
  }
  void finite(auto&... values) {
    (require(std::isfinite(values = in_.real()), "a figure is not finite"), ...);
  }
  void difference(std::uint64_t& value, std::uint64_t base) { value = in_.difference(base); }
  void flags(bool& first, bool& second) {
    const std::uint64_t bits = in_.number();
    first = (bits & 1U) != 0;
    second = (bits & 2U) != 0;
  }
  void cost(std::optional<double>& flops, std::optional<double>& bytes) {
    Work work;
    read_work(in_, work);
    flops = work.flops;
    bytes = work.bytes;
  }
  void tail(StepRow& row) { read_row_tail(in_, paths_, row); }
  void timeline(StepRow& row) { read_row_timeline(in_, paths_, row); }
  // False for a value after `last`, which is of a later release. `value` then stays as it is.
  template <class Enum>
  bool choice(Enum& value, Enum last) {
    const std::uint64_t stored = in_.number();
    if (stored > static_cast<std::uint64_t>(last)) return false;
    value = static_cast<Enum>(stored);
    return true;
  }

  void optional(auto& value, auto fields) {
    if (in_.number_below(2, "a mark of presence") != 0) fields(value.emplace());
  }
  void list(auto& items, auto fields) {
    for (std::size_t left = in_.length(); left > 0; --left) {
      if (!read_item(fields, items.emplace_back())) items.pop_back();
    }
  }
  template <class Map>
  void map(Map& items, auto fields) {
    for (std::size_t left = in_.length(); left > 0; --left) {
      typename Map::key_type key{};
      typename Map::mapped_type value{};
      if (read_item(fields, key, value)) items[std::move(key)] = std::move(value);
    }
  }
  // A list of the members that `table` names, in its order. A later release has more of them, and
  // an earlier one fewer. With none, the object is absent.
  template <class Object>
  void members(const auto& table, std::optional<Object>& object) {
    Object known;
    Object unknown;
    const std::size_t count = in_.length();
    for (std::size_t at = 0; at < count; ++at)
      get(at < table.size() ? known.*table[at].member : unknown.*table.front().member);
    object = count > 0 ? std::optional(known) : std::nullopt;
  }

  [[nodiscard]] bool at_end() const { return in_.at_end(); }
  static void require(bool holds, const char* fault) {
    if (!holds) throw Malformed(fault);
  }
  // Leaves the item that is being read out of its list or map.
  void skip_item() { is_skipped_ = true; }

 private:
  bool read_item(auto& fields, auto&... item) {
    const bool outer = std::exchange(is_skipped_, false);
    fields(item...);
    return !std::exchange(is_skipped_, outer);
  }

  void get(std::uint64_t& value) { value = in_.number(); }
  void get(std::int64_t& value) { value = static_cast<std::int64_t>(in_.number()); }
  void get(int& value) { value = static_cast<int>(in_.number_below(INT_MAX, "a line")); }
  void get(bool& flag) { flag = (in_.number() & 1U) != 0; }  // later flags take the higher bits
  void get(PathId& path) {
    path = known_path(in_.number(), paths_);
    if (paths_[path].kind == kUnknownPathKind) skip_item();
  }
  void get(double& value) { value = in_.real(); }
  void get(Seconds& time) { time = to_seconds(in_.number()); }
  void get(std::string& text) { text = repair_utf8(in_.text()); }
  void get(std::optional<std::uint64_t>& value) {
    const std::uint64_t stored = in_.number();
    value = stored == 0 ? std::nullopt : std::optional(stored - 1);
  }
  void get(std::optional<int>& value) {
    const std::uint64_t stored = in_.number_below(std::uint64_t{INT_MAX} + 2, "a rank or layer");
    value = stored == 0 ? std::nullopt : std::optional(static_cast<int>(stored - 1));
  }
  void get(DurationStats& stats) { stats = read_duration_stats(in_); }
  void get(Work& work) { read_work(in_, work); }
  void get(StepRow& row) { read_row(in_, paths_, row, {}); }
  void get(Shares& shares) { read_shares(in_, paths_, shares); }
  void get(std::vector<std::string>& texts) {
    list(texts, [this](std::string& text) { get(text); });
  }

  ByteReader in_;
  PathList& paths_;
  bool is_skipped_ = false;
};

std::string encode(auto fields, auto&&... values) {
  FieldWriter out;
  fields(out, values...);
  return out.bytes();
}

template <class Value>
Value decode(auto fields, std::string_view payload, PathList& paths, auto&... more) {
  FieldReader in(payload, paths);
  Value value;
  fields(in, value, more...);
  return value;
}

}  // namespace stepwatch::detail
