#include "data/finding_catalogue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace stepwatch {

std::string_view to_string(Severity severity) noexcept {
  if (severity == Severity::info) return "info";
  return severity == Severity::warning ? "warning" : "error";
}

namespace detail {

std::span<const FindingType> finding_types() {
  // All of the table's members are rows, so none can be left out of this list.
  using Rows = std::array<FindingType, sizeof kFindings / sizeof(FindingType)>;
  static const auto rows = std::bit_cast<Rows>(kFindings);
  return rows;
}

std::string advice_of(const FindingType& type, std::string_view blank) {
  std::string advice(type.advice);
  const std::size_t at = advice.find("{}");
  return at == std::string::npos ? advice : advice.replace(at, 2, blank);
}

Finding make_finding(const FindingType& type, std::string message, std::string_view blank) {
  return {.kind = type.kind.name,
          .severity = type.severity,
          .message = std::move(message),
          .cause = type.cause,
          .advice = advice_of(type, blank)};
}

std::span<const FindingType>::iterator find_kind(const Finding& finding) {
  return std::ranges::find_if(finding_types(),
                              [&](const FindingType& type) { return is_kind_of(type, finding); });
}

}  // namespace detail
}  // namespace stepwatch
