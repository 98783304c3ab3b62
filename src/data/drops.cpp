#include "data/drops.hpp"

#include <new>
#include <sstream>
#include <string>

#include "base/environment.hpp"
#include "base/limits.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

std::string quoted(std::string_view name) {
  constexpr std::size_t kShown = 40;
  return '"' + printable(name.substr(0, kShown)) + (name.size() > kShown ? "...\"" : "\"");
}

}  // namespace

void merge(Dropped& into, const Dropped& from) {
  for (const DroppedField& field : kDroppedFields)
    accumulate(into.*field.member, from.*field.member);
}

template <class Describe>
void DropCounter::Kind::note(Describe describe) noexcept {
  count.fetch_add(1, std::memory_order_relaxed);
  if (warned.load(std::memory_order_relaxed) || warned.exchange(true)) return;
  try {
    std::ostringstream message;
    describe(message);
    message << ". Further cases are counted, but not printed.";
    warn(message.str());
  } catch (const std::bad_alloc&) {
    warned.store(false);
  }
}

void DropCounter::invalid_name(std::string_view what, std::string_view name,
                               const char* fault) noexcept {
  names_.note([&](std::ostream& out) {
    out << "the " << what << " name " << quoted(name) << ' ' << fault << "; recording it as \""
        << kInvalidName << '"';
  });
}

void DropCounter::invalid_value(std::string_view what, std::string_view name,
                                double value) noexcept {
  values_.note([&](std::ostream& out) {
    const char* not_negative = value > 0 ? "too large" : "not a number";
    out << "dropped the " << what << ' ' << value << " for " << quoted(name) << ", which is "
        << (value < 0 ? "negative" : not_negative);
  });
}

void DropCounter::section_over_limit(std::string_view name) noexcept {
  sections_.note([&](std::ostream& out) {
    out << "the section " << quoted(name) << " is past the limit of " << kMaxPaths << " paths, "
        << kMaxDepth << " deep; recording it as \"" << kOverflowName
        << "\". Keep ids and step numbers out of names";
  });
}

void DropCounter::counter_over_limit(std::string_view name) noexcept {
  counters_.note([&](std::ostream& out) {
    out << "dropped " << quoted(name) << ", which is past the limit of " << kMaxCounters
        << " counters and gauges. Keep ids and step numbers out of names";
  });
}

void DropCounter::internal_error(const char* cause) noexcept {
  errors_.note([&](std::ostream& out) { out << "dropped a sample after an error: " << cause; });
}

Dropped DropCounter::take() noexcept {
  Dropped taken;
  taken.invalid_names = names_.count.exchange(0);
  taken.invalid_values = values_.count.exchange(0);
  taken.over_limit = sections_.count.exchange(0) + counters_.count.exchange(0);
  taken.internal_errors = errors_.count.exchange(0);
  return taken;
}

}  // namespace stepwatch::detail
