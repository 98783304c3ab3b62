// torch.compile compiles a function again and again for one reason.
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

// A healthy job recompiles once or twice for a reason: at a new size, or at its first evaluation.
constexpr std::uint64_t kFewestRecompilations = 3;
constexpr double kCostlyRecompilation = 0.05;  // of the loop's time

const FindingType& type_for(Change change) {
  if (change == Change::shape) return kFindings.recompiled_shapes;
  return change == Change::value ? kFindings.recompiled_values : kFindings.recompilation;
}

}  // namespace

std::optional<Pitfall> find_recompilation(const CheckedProcess& checked) {
  const auto& all = checked.process.facts.recompilations;
  if (!all) return std::nullopt;
  const Recompilations* worst = nullptr;
  std::uint64_t count = 0;
  double seconds = 0;
  for (const Recompilations& each : *all) {
    if (each.count < kFewestRecompilations) continue;
    count += each.count;
    seconds += each.seconds;
    if (worst == nullptr || each.seconds > worst->seconds) worst = &each;
  }
  const double share = checked.share_of_loop(seconds).value_or(0);
  if (worst == nullptr || share < kCostlyRecompilation) return std::nullopt;

  Pitfall pitfall{make_finding(type_for(worst->change), "")};
  std::string message = counted(count, "recompilation") + " by torch.compile took " +
                        format_time(Seconds(seconds)) + ", or " + whole_percent(share) +
                        " of the loop's time";
  if (!worst->what.empty()) {
    message += (worst->count < count ? ", " + format_count(worst->count) + " of them" : ",") +
               " because " + printable(worst->what) + " changed";
  }
  message += '.';
  if (worst->input_from)
    message += pitfall.name_line(" The input comes from ", worst->input_from) + ".";
  if (worst->called_at)
    message += pitfall.name_line(" The compiled code is called in ", worst->called_at, share) + ".";
  pitfall.finding.message = message;
  pitfall.finding.evidence = {{"share_of_loop", share},
                              {"recompilations", static_cast<double>(count)},
                              {"compile_s", seconds}};
  pitfall.is_same_loss = [each_s = seconds / static_cast<double>(count)](const Finding& each) {
    if (!is_kind_of(kFindings.compilation_spikes, each)) return false;
    // A compilation makes garbage, so that its spike may be spread over several sections.
    const double worst_s = evidence_figure(each, "worst_s");
    return each.section ? names_section(each, "compile")
                        : worst_s > each_s / 2 && worst_s < 2 * each_s;
  };
  return pitfall;
}

}  // namespace stepwatch::detail
