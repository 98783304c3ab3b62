#include "peaks/peak_dtypes.hpp"

#include <algorithm>
#include <utility>

#include "base/text.hpp"

namespace stepwatch::detail {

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

}  // namespace stepwatch::detail
