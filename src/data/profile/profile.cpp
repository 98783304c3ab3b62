#include <algorithm>
#include <array>
#include <functional>
#include <stepwatch/profile.hpp>

#include "base/lists.hpp"

namespace stepwatch {

Seconds OperationTable::covered() const noexcept {
  Seconds sum{};
  for (const auto& [name, operation] : operations) sum += operation.own;
  return sum;
}

std::vector<Operation> OperationTable::sorted_by_time() const {
  std::vector<Operation> sorted = detail::values_of(operations);
  std::ranges::stable_sort(sorted, std::greater(), &Operation::own);
  return sorted;
}

std::optional<Operation> OperationTable::hottest() const {
  const auto longest =
      std::ranges::max_element(operations, {}, [](const auto& entry) { return entry.second.own; });
  return longest != operations.end() ? std::optional(longest->second) : std::nullopt;
}

std::optional<double> Profile::tokens_per_s() const noexcept { return decode.rates.tokens_per_s(); }

std::map<std::string, double> Profile::percentage_breakdown() const {
  std::map<std::string, double> percentages;
  if (!total || *total <= Seconds{}) return percentages;
  for (const auto& [name, operation] : operations) percentages[name] = 100 * operation.own / *total;
  return percentages;
}

std::string_view to_string(TotalSource source) noexcept {
  constexpr std::array<std::string_view, 3> kNames{"span", "passes", "operations"};
  return kNames[static_cast<std::size_t>(source)];
}

std::string_view to_string(Outcome outcome) noexcept {
  constexpr std::array<std::string_view, 3> kNames{"passed", "violated", "not_applicable"};
  return kNames[static_cast<std::size_t>(outcome)];
}

}  // namespace stepwatch
