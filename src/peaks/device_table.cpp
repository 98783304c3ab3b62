#include "peaks/device_table.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/forks.hpp"
#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

// No field has a comma or quotes.
constexpr std::string_view kDevicePeaksCsv =
#include "device_peaks.inc"
    ;

std::optional<double> table_figure(std::string_view field, double unit) {
  const std::optional<double> figure = leading_number(field);
  return figure ? std::optional(std::round(*figure * unit)) : std::nullopt;
}

std::vector<DeviceRow> read_device_table() {
  constexpr std::size_t kFirstRate = 3;
  constexpr std::size_t kBandwidth = kFirstRate + kPeakDtypes.size();
  std::vector<DeviceRow> rows;
  const std::string_view body = kDevicePeaksCsv.substr(kDevicePeaksCsv.find('\n'));
  for (const std::string_view line : split_at(without_blanks(body), '\n')) {
    const std::vector<std::string_view> fields = split_at(line, ',');
    DeviceRow& row = rows.emplace_back();
    row.name = fields.at(0);
    row.model = fields.at(1);
    row.traits = fields.at(2);
    for (std::size_t column = 0; column < row.flops.size(); ++column) {
      row.flops[column] = table_figure(fields.at(kFirstRate + column), 1e12);
    }
    row.bandwidth = table_figure(fields.at(kBandwidth), 1e9);
    row.sources = fields.at(kBandwidth + 2);
  }
  return rows;
}

// Only the row's own brands may be left out or added: an "AMD A10" is no NVIDIA A10.
std::string without_brands(std::string_view name, const DeviceRow& row) {
  std::string_view brands = "nvidia tesla";
  if (row.name.find(" RTX ") != std::string_view::npos) brands = "nvidia geforce rtx";
  if (row.name.starts_with("AMD")) brands = "amd radeon instinct";
  if (row.name.starts_with("TPU")) brands = "google cloud";
  std::string rest = normalized_name(name);
  for (const std::string_view brand : split_at(brands, ' ')) {
    if (rest.starts_with(brand)) rest.erase(0, brand.size());
  }
  return rest;
}

bool is_made_of_traits(std::string_view rest, const std::vector<std::string_view>& traits) {
  if (rest.empty()) return true;
  for (const std::string_view trait : traits) {
    std::vector<std::string_view> others = traits;
    std::erase(others, trait);
    for (const std::string_view spelling : split_at(trait, '|')) {
      const std::string word = normalized_name(spelling);
      if (rest.starts_with(word) && is_made_of_traits(rest.substr(word.size()), others))
        return true;
    }
  }
  return false;
}

}  // namespace

std::string canonical_dtype(std::string_view spelling) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kOtherSpellings{{
      {"bf16", "bfloat16"},
      {"fp16", "float16 half f16"},
      {"tf32", "tensorfloat32 tfloat32"},
      {"fp32", "float32 float single f32"},
      {"fp64", "float64 double f64"},
  }};
  std::string name = lower_case(repair_utf8(without_blanks(spelling)));
  constexpr std::string_view kTorch = "torch.";
  if (name.starts_with(kTorch) && name != kTorch) name.erase(0, kTorch.size());
  for (const auto& [canonical, others] : kOtherSpellings) {
    if (std::ranges::count(split_at(others, ' '), name) != 0) return std::string(canonical);
  }
  for (const std::string prefix : {"", "fp8_", "float8_"}) {
    if (name.starts_with(prefix + "e4m3") || name.starts_with(prefix + "e5m2")) return "fp8";
  }
  return name == "float8" ? "fp8" : name;
}

std::optional<std::size_t> peak_column(std::string_view canonical) {
  for (std::size_t column = 0; column < kPeakDtypes.size(); ++column) {
    if (kPeakDtypes[column] == canonical) return column;
  }
  return std::nullopt;
}

const std::vector<DeviceRow>& device_table() {
  struct Table {
    std::vector<DeviceRow> rows = read_device_table();
  };
  // Not a static: a fork during its making would leave the child waiting for ever.
  return one_for_this_process<Table>().rows;
}

DeviceRows rows_named(std::string_view name) {
  for (const DeviceRow& row : device_table()) {
    if (without_brands(name, row) == without_brands(row.name, row)) return {&row};
  }
  return rows_shortened_to(name);
}

DeviceRows rows_shortened_to(std::string_view name) {
  DeviceRows rows;
  for (const DeviceRow& row : device_table()) {
    const std::string model = normalized_name(row.model);
    const std::string given = without_brands(name, row);
    if (!model.empty() && given.starts_with(model) &&
        is_made_of_traits(given.substr(model.size()), split_at(row.traits, ' '))) {
      rows.push_back(&row);
    }
  }
  return rows;
}

std::string normalized_name(std::string_view name) {
  // With the no-break space and the dashes that a name copied from a web page can have.
  constexpr std::u32string_view kSeparators = U" \t\r\n-_/,()\u00A0\u2010\u2011\u2013";
  std::string normalized;
  while (!name.empty()) {
    const std::string_view before = name;
    const char32_t letter = take_character(name).value_or(U'?');
    if (kSeparators.find(letter) == std::u32string_view::npos) {
      normalized += before.substr(0, before.size() - name.size());
    }
  }
  return lower_case(normalized);
}

bool names_a_mig_slice(std::string_view name) {
  const std::string normalized = normalized_name(name);
  const std::size_t at = normalized.find("mig");
  if (at == std::string::npos) return false;
  const std::string_view profile = std::string_view(normalized).substr(at + 3);
  return at == 0 || profile.empty() || leading_number(profile);
}

}  // namespace stepwatch::detail
