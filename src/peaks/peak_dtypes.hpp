// The number formats that peaks are given for, and their many spellings.
#pragma once

#include <stepwatch/detail/api.h>

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace stepwatch::detail {

// In the order of the table's columns.
inline constexpr std::array<std::string_view, 5> kPeakDtypes{"bf16", "fp16", "fp8", "tf32", "fp32"};

// "bf16" for "torch.bfloat16". An unknown spelling comes back in lower case.
STEPWATCH_API std::string canonical_dtype(std::string_view spelling);

// Its place in `kPeakDtypes`.
std::optional<std::size_t> peak_column(std::string_view canonical);

}  // namespace stepwatch::detail
