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
  const FindingType* if_under;
  const FindingType* if_over;
};

void check_coverage(Verdicts& verdicts, const SpanCoverage& seen, const Thresholds& limits) {
  const bool is_too_much = is_over(seen.busiest / seen.whole, limits.max_coverage);
  const Seconds time = is_too_much ? seen.busiest : seen.covered;
  const double limit = is_too_much ? limits.max_coverage : limits.min_coverage;
  Violation violation;
  if (is_too_much || is_under(time / seen.whole, limit)) {
    violation = std::string(seen.parts) + " cover " + percent_against(time / seen.whole, limit) +
                " of " + seen.span + " (" + format_time(time) + " of " + format_time(seen.whole) +
                (is_too_much ? ") on one thread or stream, over the limit of "
                             : "), under the minimum of ") +
                plain_percent(limit) + ".";
  }
  add_verdict(verdicts, is_too_much ? *seen.if_over : *seen.if_under, violation);
}

void check_overhead(Verdicts& verdicts, std::optional<double> share, std::uint64_t dropped,
                    const Thresholds& limits) {
  if (!share && dropped == 0) return;
  const bool is_costly = share && is_over(*share, limits.max_overhead);
  std::string text;
  if (is_costly) {
    text = "Measuring takes about " + percent_against(*share, limits.max_overhead) +
           " of the time, over the limit of " + plain_percent(limits.max_overhead) + ".";
  }
  if (dropped > 0)
    text += (is_costly ? " The totals are missing " : "The totals are missing ") +
            counted(dropped, "dropped sample") + ".";
  add_verdict(verdicts, is_costly ? kFindings.overhead : kFindings.lost_samples,
              text.empty() ? Violation() : text);
}

void check_span(ProfileReport& report) {
  const Seconds whole = report.total.value_or(Seconds{});
  if (report.total_source == TotalSource::operations || whole <= Seconds{}) return;
  check_coverage(
      report,
      {.parts = "Operations",
       .span = report.total_source == TotalSource::span ? "the inference" : "the sampled passes",
       .whole = whole,
       .covered = report.covered_at_most,
       .busiest = report.busiest,
       .if_under = &kFindings.span_uncovered,
       .if_over = &kFindings.span_overcovered},
      report.thresholds);
  // Between the two bounds there is no telling.
  Outcome& outcome = report.checks[kFindings.span_uncovered.kind.name];
  if (outcome == Outcome::passed &&
      is_under(report.covered_at_least / whole, report.thresholds.min_coverage))
    outcome = Outcome::not_applicable;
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
  if (!head || !norm || report.is_synchronous) return;
  Violation violation;
  if (const double least = report.thresholds.min_head_to_norm;
      is_under(head->count(), least * norm->count())) {
    violation = "The output head's mean of " + format_time(*head) + " is only " +
                format_number(*head / *norm) + " times a norm's " + format_time(*norm) +
                ", under " + format_number(least) +
                ": only the kernel launches were timed, and not their work.";
  }
  add_verdict(report, kFindings.sync_fidelity, violation);
}

// How many times as long as others a pass or a call must be to be unlike them.
constexpr double kUnlikePass = 4;
constexpr double kUnlikeCall = 10;
// The share of a breakdown from which it rests on one outlier.
constexpr double kOutlierShare = 1.0 / 3;

Violation check_sample_length(const std::string& name, const Phase& phase) {
  // The longest may be a warm-up.
  const Distribution& others = phase.unsampled;
  if (others.count() < 2) return std::nullopt;
  const Seconds usual =
      (others.total() - others.max().value_or(Seconds{})) / static_cast<double>(others.count() - 1);
  const Seconds longest = phase.sampled.max().value_or(Seconds{});
  if (usual <= longest * kUnlikePass) return std::nullopt;
  return "The breakdown of " + name + " covers only passes of at most " + format_time(longest) +
         ", where the others take " + format_time(usual) + ".";
}

Violation check_outlier_call(const std::string& name, const Phase& phase) {
  for (const auto& [operation_name, operation] : phase.operations) {
    const Distribution* calls = &operation;
    if (operation.device.count() > 0) calls = &operation.device;
    const Seconds longest = calls->max().value_or(Seconds{});
    const Seconds usual = calls->percentile(50).value_or(Seconds{});
    // What it spent in other operations is theirs to answer for.
    const Seconds own = longest - (calls->total() - operation.own);
    if (calls->count() < 3 || longest <= usual * kUnlikeCall ||
        own <= phase.covered() * kOutlierShare)
      continue;
    return "One call of \"" + printable(operation_name) + "\" took " + format_time(longest) +
           " where its median is " + format_time(usual) + ", and is " +
           format_percent(own / phase.covered()) + " of the breakdown of " + name + ".";
  }
  return std::nullopt;
}

Violation check_outlier_pass(const std::string& name, const Phase& phase) {
  const Distribution& sampled = phase.sampled;
  const Distribution& usual_ones = sampled.count() >= 3 ? sampled : phase.unsampled;
  const Seconds longest = sampled.max().value_or(Seconds{});
  const Seconds usual = usual_ones.percentile(50).value_or(Seconds{});
  if (usual_ones.count() < 3 || longest <= usual * kUnlikePass ||
      longest - usual <= sampled.total() * kOutlierShare)
    return std::nullopt;
  return "One pass took " + format_time(longest) + " where the median is " + format_time(usual) +
         ", and is " + format_percent(longest / sampled.total()) + " of the breakdown of " + name +
         ".";
}

void check_samples(ProfileReport& report) {
  for (const auto& [name, phase] :
       {std::pair("prefill", &report.prefill), std::pair("decode", &report.decode),
        std::pair("forward", &report.forward)}) {
    if (phase->rates.steps < 2 || phase->sampled.count() == 0 || phase->operations.empty())
      continue;
    Violation violation = check_sample_length(name, *phase);
    const FindingType& type = violation ? kFindings.short_samples : kFindings.outlier_sample;
    if (!violation) violation = check_outlier_call(name, *phase);
    // Prompts differ too much in length for their passes to be compared.
    if (!violation && phase != &report.prefill) violation = check_outlier_pass(name, *phase);
    add_verdict(report, type, violation);
    if (violation) return;
  }
}

// Each sequence's first token may have come from its prefill.
Violation check_declared_tokens(const Profile& profile, double declared) {
  const double decoded = profile.decode.rates.work.tokens.value_or(0);
  const double sequences = std::max({profile.prefill.rates.work.tokens.value_or(0),
                                     static_cast<double>(profile.prefill.rates.steps),
                                     static_cast<double>(profile.inferences), 1.0});
  if (declared >= std::floor(decoded) && declared <= decoded + sequences) return std::nullopt;
  return "The count is set to " + format_number(declared) + " tokens, but the decode passes have " +
         format_number(decoded) + ".";
}

void check_tokens(ProfileReport& report) {
  const Phase& decode = report.decode;
  if (!report.tokens || calls_of(decode, Role::head).count() == 0) return;
  // A pass may decode a batch, so where there are passes the head is held to their number.
  const bool by_passes = decode.rates.steps > 0;
  const std::uint64_t most = by_passes ? decode.sampled.count() : *report.tokens;
  const std::uint64_t spare = by_passes ? 0 : std::max<std::uint64_t>(report.inferences, 1);
  if (report.head_calls > most || report.head_calls + spare < most) {
    add_verdict(report, kFindings.head_calls,
                "Decode has " + counted(report.head_calls, "call") + " of the output head for " +
                    counted(most, by_passes ? "sampled pass" : "token") + ".");
  } else {
    add_verdict(report, kFindings.token_count,
                by_passes ? check_declared_tokens(report, static_cast<double>(*report.tokens))
                          : Violation());
  }
}

void check_matmuls(ProfileReport& report) {
  if (calls_of(report, Role::matmul).count() == 0 || report.covered() <= Seconds{}) return;
  const std::vector<Operation> sorted = report.sorted_by_time();
  const auto longest_other = std::ranges::find_if(sorted, [](const Operation& one) {
    return one.role != Role::matmul && one.role != Role::head;
  });
  const double share = report.products / report.covered();
  const double least = report.thresholds.min_matmul_share;
  if (!is_under(share, least) || longest_other == sorted.end()) {
    add_verdict(report, kFindings.gemm_dominance, std::nullopt);
    return;
  }
  const std::string name = printable(longest_other->name);
  add_verdict(report, kFindings.gemm_dominance,
              "Matrix multiplications take " + percent_against(share, least) +
                  " of the operations' time, under " + plain_percent(least) + ", and \"" + name +
                  "\" takes " + format_percent(longest_other->own / report.covered()) + ".",
              name);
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
  return text + ".";
}

Seconds busiest_in_steps(const Snapshot& snapshot) {
  // A device runs behind its host, so the last steps' work may fall after them.
  constexpr double kStepsInFlight = 2;
  const StepStats& steps = snapshot.steps.steady_or_all();
  const double finished = 1 - (kStepsInFlight / static_cast<double>(snapshot.steps.count()));
  Seconds busiest = steps.total() - steps.unattributed + steps.excess;
  for (const auto& [label, stream] : snapshot.streams) {
    if (stream.wall > Seconds{} && stream.timed * finished > stream.wall)
      busiest = std::max(busiest, steps.total() * (stream.timed / stream.wall));
  }
  return busiest;
}

std::optional<double> overhead_in_steps(const Snapshot& snapshot) {
  const StepStats& steps = snapshot.steps.steady_or_all();
  double calls = 0;
  double calls_in_steps = 0;
  for (const auto& [path, stats] : snapshot.sections) calls += static_cast<double>(stats.count());
  for (const auto& [path, share] : steps.split) calls_in_steps += static_cast<double>(share.calls);
  if (!snapshot.own_cost || calls == 0) return std::nullopt;
  return *snapshot.own_cost * (calls_in_steps / calls) / steps.total();
}

}  // namespace

void add_verdict(Verdicts& verdicts, const FindingType& type, std::optional<std::string> violation,
                 std::string_view blank) {
  verdicts.checks[type.kind.name] = violation ? Outcome::violated : Outcome::passed;
  if (violation) verdicts.violations.push_back(make_finding(type, std::move(*violation), blank));
}

Verdicts check_steps(const Snapshot& snapshot) {
  Verdicts verdicts;
  for (const FindingType& type : {kFindings.steps_uncovered, kFindings.overhead})
    verdicts.checks[type.kind.name] = Outcome::not_applicable;
  const StepStats& steps = snapshot.steps.steady_or_all();
  if (steps.split.empty() || steps.total() <= Seconds{}) return verdicts;
  check_coverage(
      verdicts,
      {.parts = "Sections",
       .span = steps.count() < snapshot.steps.count() ? "the steady steps" : "the steps",
       .whole = steps.total(),
       .covered = steps.total() - steps.unattributed + total_of(steps.gaps) + steps.excess,
       .busiest = busiest_in_steps(snapshot),
       .if_under = &kFindings.steps_uncovered,
       .if_over = &kFindings.steps_overcovered},
      snapshot.thresholds);
  const Dropped& dropped = snapshot.dropped;
  const std::uint64_t lost = dropped.invalid_values + dropped.over_limit + dropped.internal_errors +
                             dropped.device_queue_full + dropped.device_errors;
  check_overhead(verdicts, overhead_in_steps(snapshot), lost, snapshot.thresholds);
  if (snapshot.is_automatic) std::ranges::for_each(verdicts.violations, suit_to_automatic);
  return verdicts;
}

}  // namespace detail

ProfileReport checked(Profile profile) {
  using namespace detail;
  ProfileReport report{std::move(profile), {}};
  for (const FindingType& type : finding_types()) {
    if (*type.kind.passes_if != 0) report.checks[type.kind.name] = Outcome::not_applicable;
  }
  if (report.is_real_data || !report.unbalanced.empty())
    add_verdict(report, kFindings.unbalanced, check_balance(report.unbalanced));
  check_overhead(report, report.overhead, report.dropped, report.thresholds);
  if (report.operations.empty()) return report;
  check_span(report);
  check_sync(report);
  check_samples(report);
  check_tokens(report);
  check_matmuls(report);
  return report;
}

}  // namespace stepwatch
