// The published peaks of device_peaks.csv, and which of its rows and columns a name can mean.
#pragma once

#include <stepwatch/detail/api.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

// The number formats that peaks are given for, in the order of the table's columns.
inline constexpr std::array<std::string_view, 5> kPeakDtypes{"bf16", "fp16", "fp8", "tf32", "fp32"};

// "bf16" for "torch.bfloat16". An unknown spelling comes back in lower case.
STEPWATCH_API std::string canonical_dtype(std::string_view spelling);

// Its place in `kPeakDtypes`.
std::optional<std::size_t> peak_column(std::string_view canonical);

struct DeviceRow {
  std::string_view name;  // as the driver spells it
  // A short form is the model and any of the traits, in any order. Traits are separated by spaces,
  // and the spellings of one trait by "|". A row with no model has no short form.
  std::string_view model;
  std::string_view traits;
  std::array<std::optional<double>, kPeakDtypes.size()> flops;
  std::optional<double> bandwidth;
  std::string_view sources;
};

using DeviceRows = std::vector<const DeviceRow*>;

const std::vector<DeviceRow>& device_table();

// The row with this whole name, or else all that it is a short form of.
DeviceRows rows_named(std::string_view name);
DeviceRows rows_shortened_to(std::string_view name);

// Lower case, and without spaces or punctuation.
std::string normalized_name(std::string_view name);
bool names_a_mig_slice(std::string_view name);

}  // namespace stepwatch::detail
