// The operators that account for a slowdown or a straggler, in words.
#include "base/units.hpp"
#include "data/operators/kernel_names.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

std::string sentence_on(const OperatorChange& change, const BlamedOperators& blamed) {
  const std::string name = quoted_name(change.name);
  const std::string before = format_time(Seconds(change.seconds.before));
  const std::string after = format_time(Seconds(change.seconds.after));
  const std::string step = blamed.all.on_device ? " per step on the device" : " per step";
  if (blamed.other_rank) {
    return " " + name + " takes " + after + step + " there, against " + before + " on rank " +
           std::to_string(*blamed.other_rank) + ": " + explain(change) + ".";
  }
  const std::string share =
      ", " + whole_percent(std::min(change.rise() / blamed.rise_s, 1.0)) + " of the added time";
  if (change.cause == OperatorChange::Cause::added)
    return " " + name + " is new, and takes " + after + step + share + ".";
  return " " + name + " grew from " + before + " to " + after + step + share + ": " +
         explain(change) + ".";
}

// Null where the operators say no more than the finding's own advice.
const FindingType* advice_on(const OperatorChanges& all) {
  using Cause = OperatorChange::Cause;
  if (all.attention_fallback) return &kFindings.unfused_attention;
  const Cause cause = all.changes.front().cause;
  if (cause == Cause::calls || cause == Cause::added) return &kFindings.more_calls;
  if (cause == Cause::shapes) return &kFindings.larger_shapes;
  if (all.are_all_slower || cause != Cause::speed) return nullptr;
  return all.on_device ? &kFindings.slower_kernel : &kFindings.slower_operator;
}

}  // namespace

void name_operators(Finding& finding, const BlamedOperators& blamed, bool keeps_advice) {
  const OperatorChanges& all = blamed.all;
  finding.evidence["operators_before_s"] = all.seconds.before;
  finding.evidence["operators_after_s"] = all.seconds.after;
  if (blamed.named == 0) {
    finding.message += std::string(" The time is not in the ") +
                       (all.on_device ? "kernels" : "operators") + ", which took " +
                       format_time(Seconds(all.seconds.before)) + " per step before and " +
                       format_time(Seconds(all.seconds.after)) + " after.";
    return;
  }
  if (all.attention_fallback) {
    finding.message += " " + describe_fallback(all);
    finding.operators.push_back(all.attention_fallback->after);
  }
  if (all.are_all_slower) finding.message += " Most operators are slower by a similar factor.";
  double named_rise_s = 0;
  for (const OperatorChange& change :
       std::span(all.changes).first(all.are_all_slower ? 1 : blamed.named)) {
    finding.message += sentence_on(change, blamed);
    if (std::ranges::count(finding.operators, change.name) == 0)
      finding.operators.push_back(change.name);
    named_rise_s += change.rise();
  }
  if (blamed.named > 1 && !blamed.other_rank && named_rise_s > 1.1 * blamed.rise_s) {
    finding.message += " Other operators take " + format_time(Seconds(named_rise_s - all.rise())) +
                       " less than before.";
  }
  const OperatorChange& first = all.changes.front();
  finding.evidence["operator_before_s"] = first.seconds.before;
  finding.evidence["operator_after_s"] = first.seconds.after;
  finding.evidence["operator_calls_before"] = first.calls.before;
  finding.evidence["operator_calls_after"] = first.calls.after;
  if (first.work_ratio) finding.evidence["operator_work_ratio"] = *first.work_ratio;
  const FindingType* type = advice_on(all);
  // A sensor cannot explain other calls or shapes.
  const bool is_speed = type == &kFindings.slower_kernel || type == &kFindings.slower_operator;
  if (type != nullptr && !(keeps_advice && is_speed))
    finding.advice = advice_of(*type, quoted_name(first.name));
}

}  // namespace stepwatch::detail
