#include "diagnosis/checks/measurement_checks.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch {
namespace detail {
namespace {

using Violation = std::optional<std::string>;

// Sums of seconds round, and a value exactly on a threshold must pass.
constexpr double kRounding = 1e-12;

bool is_under(double value, double threshold) { return value < threshold * (1 - kRounding); }
bool is_over(double value, double threshold) { return value > threshold * (1 + kRounding); }

// With the digits that it takes not to read as its threshold.
std::string percent_against(double share, double threshold) {
  const bool alike = format_percent(share) == format_percent(threshold);
  return alike ? format_number(share * 100) + "%" : format_percent(share);
}

std::string plain_percent(double share) { return format_number(share * 100) + "%"; }

struct SpanCoverage {
  const char* parts;
  const char* span;
  Seconds whole;
  Seconds covered;
  Seconds busiest;
  const char* remedy_if_under;
  const char* remedy_if_over;
};

Violation check_coverage(const SpanCoverage& seen, const Thresholds& limits) {
  const auto figures = [&](Seconds time, double threshold) {
    return std::string(seen.parts) + " cover " + percent_against(time / seen.whole, threshold) +
           " of " + seen.span + " (" + format_time(time) + " of " + format_time(seen.whole) + ")";
  };
  if (is_over(seen.busiest / seen.whole, limits.max_coverage)) {
    return figures(seen.busiest, limits.max_coverage) + " on one thread or stream, over " +
           plain_percent(limits.max_coverage) + ". " + seen.remedy_if_over;
  }
  if (is_under(seen.covered / seen.whole, limits.min_coverage)) {
    return figures(seen.covered, limits.min_coverage) + ", under " +
           plain_percent(limits.min_coverage) + ". " + seen.remedy_if_under;
  }
  return std::nullopt;
}

Violation check_overhead(std::optional<double> share, std::uint64_t dropped,
                         const Thresholds& limits) {
  std::string text;
  if (share && is_over(*share, limits.max_overhead)) {
    text = "Measuring takes about " + percent_against(*share, limits.max_overhead) +
           " of the time, over " + plain_percent(limits.max_overhead) +
           ". Time fewer, larger blocks, or sample them less often.";
  }
  if (dropped > 0) {
    text += (text.empty() ? "Totals lack " : " Totals lack ") + counted(dropped, "dropped sample") +
            ". Standard error names the first of each kind.";
  }
  return text.empty() ? Violation() : text;
}

void check_span(ProfileReport& report) {
  const Seconds whole = report.total.value_or(Seconds{});
  if (report.total_source == TotalSource::operations || whole <= Seconds{}) return;
  const Violation violation = check_coverage(
      {.parts = "Operations",
       .span = report.total_source == TotalSource::span ? "the inference" : "the sampled passes",
       .whole = whole,
       .covered = report.covered_at_most,
       .busiest = report.busiest,
       .remedy_if_under = "Time what runs between them, such as sampling or copies.",
       .remedy_if_over = "Clear after the warm-up, record each time once, and wait for the device "
                         "before the inference stops."},
      report.thresholds);
  // Between the two bounds there is no telling.
  if (violation || !is_under(report.covered_at_least / whole, report.thresholds.min_coverage))
    add_verdict(report, "wall_coverage", Severity::error, violation);
}

// Those of a role together, on the device where they have device time.
Distribution calls_of(const OperationTable& table, Role role) {
  Distribution calls;
  for (const auto& [name, operation] : table.operations) {
    if (operation.role != role) continue;
    operation.device.count() > 0 ? calls.merge(operation.device) : calls.merge(operation);
  }
  return calls;
}

// In prefill the norms see every position and the head often only the last, so it is left out.
void check_sync(ProfileReport& report) {
  const Phase& phase = report.decode.operations.empty() ? report.forward : report.decode;
  const std::optional<Seconds> head = calls_of(phase, Role::head).mean();
  const std::optional<Seconds> norm = calls_of(phase, Role::norm).mean();
  if (!head || !norm) return;
  Violation violation;
  if (const double least = report.thresholds.min_head_to_norm;
      is_under(head->count(), least * norm->count())) {
    violation = "The output head's mean of " + format_time(*head) + " is only " +
                format_number(*head / *norm) + " times a norm's " + format_time(*norm) +
                ", under " + format_number(least) +
                ": launches were timed, not work. Give the operations their device or stream.";
  }
  add_verdict(report, "sync_fidelity", Severity::warning, violation);
}

// Each sequence's first token may have come from its prefill.
Violation check_declared_tokens(const Profile& profile, double declared) {
  const double decoded = profile.decode.rates.work.tokens.value_or(0);
  const double sequences = std::max({profile.prefill.rates.work.tokens.value_or(0),
                                     static_cast<double>(profile.prefill.rates.steps),
                                     static_cast<double>(profile.inferences), 1.0});
  if (declared >= std::floor(decoded) && declared <= decoded + sequences) return std::nullopt;
  return "The count is set to " + format_number(declared) + " tokens, but the decode passes have " +
         format_number(decoded) + ". Give each pass its tokens, and leave the count unset.";
}

void check_tokens(ProfileReport& report) {
  const Phase& decode = report.decode;
  if (!report.tokens || calls_of(decode, Role::head).count() == 0) return;
  // A pass may decode a batch, so where there are passes the head is held to their number.
  const bool by_passes = decode.rates.steps > 0;
  const std::uint64_t most = by_passes ? decode.sampled.count() : *report.tokens;
  const std::uint64_t spare = by_passes ? 0 : std::max<std::uint64_t>(report.inferences, 1);
  Violation violation;
  if (report.head_calls > most || report.head_calls + spare < most) {
    violation = "Decode has " + counted(report.head_calls, "call") + " of the output head for " +
                (by_passes ? counted(most, "sampled pass") : counted(most, "token")) +
                ". Check the count, and that the head is timed once for each.";
  } else if (by_passes) {
    violation = check_declared_tokens(report, static_cast<double>(*report.tokens));
  }
  add_verdict(report, "token_accounting", Severity::warning, violation);
}

void check_matmuls(ProfileReport& report) {
  if (calls_of(report, Role::matmul).count() == 0 || report.covered() <= Seconds{}) return;
  const std::vector<Operation> sorted = report.sorted_by_time();
  const auto longest_other = std::ranges::find_if(sorted, [](const Operation& one) {
    return one.role != Role::matmul && one.role != Role::head;
  });
  const double share = report.products / report.covered();
  const double least = report.thresholds.min_matmul_share;
  Violation violation;
  if (is_under(share, least) && longest_other != sorted.end()) {
    violation = "Matrix products take " + percent_against(share, least) +
                " of the operations' time, under " + plain_percent(least) + ". Look at \"" +
                printable(longest_other->name) + "\" (" +
                format_percent(longest_other->own / report.covered()) +
                "), or declare its role if it is one.";
  }
  add_verdict(report, "gemm_dominance", Severity::warning, violation);
}

Violation check_balance(const std::map<std::string, Imbalance>& unbalanced) {
  constexpr std::size_t kMostNamed = 5;
  if (unbalanced.empty()) return std::nullopt;
  std::string text;
  std::size_t named = 0;
  for (const auto& [name, own] : unbalanced) {
    if (named++ == kMostNamed) break;
    text += (text.empty() ? "\"" : "; \"") + printable(name) + "\" had ";
    if (own.stops > 0) text += counted(own.stops, "stop") + " with no start";
    if (own.stops > 0 && own.starts > 0) text += " and ";
    if (own.starts > 0) text += counted(own.starts, "start") + " with no stop";
  }
  if (named > kMostNamed) text += "; and " + counted(unbalanced.size() - kMostNamed, "other");
  return text + ". Pair them on one thread, or use measure.";
}

Seconds busiest_in_steps(const Snapshot& snapshot) {
  // A device runs behind its host, so the last steps' work may fall after them.
  constexpr double kStepsInFlight = 2;
  const StepStats& steps = snapshot.steps;
  const double finished = 1 - (kStepsInFlight / static_cast<double>(steps.count()));
  Seconds busiest = steps.total() - steps.unattributed + steps.excess;
  for (const auto& [label, stream] : snapshot.streams) {
    if (stream.wall > Seconds{} && stream.timed * finished > stream.wall)
      busiest = std::max(busiest, steps.total() * (stream.timed / stream.wall));
  }
  return busiest;
}

std::optional<double> overhead_in_steps(const Snapshot& snapshot) {
  double calls = 0;
  double calls_in_steps = 0;
  for (const auto& [path, stats] : snapshot.sections) calls += static_cast<double>(stats.count());
  for (const auto& [path, share] : snapshot.steps.split)
    calls_in_steps += static_cast<double>(share.calls);
  if (!snapshot.own_cost || calls == 0) return std::nullopt;
  return *snapshot.own_cost * (calls_in_steps / calls) / snapshot.steps.total();
}

Verdicts none_applicable(std::initializer_list<const char*> kinds) {
  Verdicts verdicts;
  for (const char* kind : kinds) verdicts.checks[kind] = Outcome::not_applicable;
  return verdicts;
}

}  // namespace

void add_verdict(Verdicts& verdicts, const std::string& kind, Severity severity,
                 std::optional<std::string> violation) {
  verdicts.checks[kind] = violation ? Outcome::violated : Outcome::passed;
  if (violation)
    verdicts.violations.push_back(
        {.kind = kind, .severity = severity, .message = std::move(*violation)});
}

Verdicts check_steps(const Snapshot& snapshot) {
  Verdicts verdicts = none_applicable({"wall_coverage", "overhead"});
  const StepStats& steps = snapshot.steps;
  if (steps.split.empty() || steps.total() <= Seconds{}) return verdicts;
  add_verdict(
      verdicts, "wall_coverage", Severity::error,
      check_coverage(
          {.parts = "Sections",
           .span = "the steps",
           .whole = steps.total(),
           .covered = steps.total() - steps.unattributed + total_of(steps.gaps) + steps.excess,
           .busiest = busiest_in_steps(snapshot),
           .remedy_if_under = "Put sections round the rest of the step.",
           .remedy_if_over = "Time is added twice, or steps end long before their work."},
          snapshot.thresholds));
  const Dropped& dropped = snapshot.dropped;
  const std::uint64_t lost = dropped.invalid_values + dropped.over_limit + dropped.internal_errors +
                             dropped.device_queue_full + dropped.device_errors;
  if (const auto share = overhead_in_steps(snapshot); share || lost > 0)
    add_verdict(verdicts, "overhead", Severity::warning,
                check_overhead(share, lost, snapshot.thresholds));
  return verdicts;
}

}  // namespace detail

ProfileReport checked(Profile profile) {
  using namespace detail;
  ProfileReport report{std::move(profile),
                       none_applicable({"wall_coverage", "sync_fidelity", "token_accounting",
                                        "gemm_dominance", "unbalanced", "overhead"})};
  if (report.is_real_data || !report.unbalanced.empty())
    add_verdict(report, "unbalanced", Severity::error, check_balance(report.unbalanced));
  if (report.overhead || report.dropped > 0) {
    add_verdict(report, "overhead", Severity::warning,
                check_overhead(report.overhead, report.dropped, report.thresholds));
  }
  if (report.operations.empty()) return report;
  check_span(report);
  check_sync(report);
  check_tokens(report);
  check_matmuls(report);
  return report;
}

}  // namespace stepwatch
