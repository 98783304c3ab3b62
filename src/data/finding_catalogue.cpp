#include "data/finding_catalogue.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/lists.hpp"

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

namespace {

std::string filled(std::string_view form, std::string_view blank) {
  std::string text(form);
  const std::size_t at = text.find("{}");
  return at == std::string::npos ? text : text.replace(at, 2, blank);
}

// A finding may have the advice of another row than its own, and more round it.
bool reword(std::string& advice, const FindingType& type) {
  const std::size_t blank = type.advice.find("{}");
  const std::string_view before = type.advice.substr(0, blank);
  const std::string_view after = blank == std::string::npos ? "" : type.advice.substr(blank + 2);
  const std::size_t start = advice.find(before);
  if (start == std::string::npos) return false;
  const std::size_t from = start + before.size();
  const std::size_t to = advice.find(after, from);
  if (to == std::string::npos) return false;
  advice.replace(start, to + after.size() - start,
                 filled(type.automatic_advice, advice.substr(from, to - from)));
  return true;
}

}  // namespace

std::string advice_of(const FindingType& type, std::string_view blank) {
  return filled(type.advice, blank);
}

void suit_to_automatic(Finding& finding) {
  for (const FindingType& type : finding_types()) {
    if (*type.kind.passes_if != 0 && is_kind_of(type, finding) && finding.advice == type.advice)
      finding.severity = type.mild_severity;
  }
  for (const FindingType& type : finding_types()) {
    if (!type.automatic_advice.empty() && reword(finding.advice, type)) return;
  }
}

Finding make_finding(const FindingType& type, std::string message, std::string_view blank) {
  return {.kind = type.kind.name,
          .severity = type.severity,
          .message = std::move(message),
          .cause = type.cause,
          .advice = advice_of(type, blank)};
}

std::vector<std::string> paragraphs_of(const Finding& finding) {
  const std::size_t second = finding.message.find(" " + std::string(kAboutTheSteps));
  std::vector<std::string> paragraphs{finding.message.substr(0, second)};
  if (!finding.advice.empty()) paragraphs.front() += " " + finding.advice;
  if (second != std::string::npos) paragraphs.push_back(finding.message.substr(second + 1));
  return paragraphs;
}

std::string with_advice(const Finding& finding) { return join(paragraphs_of(finding), " "); }

void blame_ranks(Finding& finding, std::vector<int> ranks) {
  std::ranges::sort(ranks);
  // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile a subrange
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  finding.rank = ranks.size() == 1 ? std::optional(ranks.front()) : std::nullopt;
  finding.ranks = std::move(ranks);
}

std::span<const FindingType>::iterator find_kind(const Finding& finding) {
  return std::ranges::find_if(finding_types(),
                              [&](const FindingType& type) { return is_kind_of(type, finding); });
}

}  // namespace detail
}  // namespace stepwatch
