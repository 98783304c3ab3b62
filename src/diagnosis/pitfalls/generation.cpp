// What `generate` computes needlessly: a context that it could cache, and the padding of prompts.
#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

// A pass over fewer positions takes about as long as one over a single position.
constexpr std::uint64_t kCostlyContext = 32;
constexpr std::uint64_t kFewestUncachedTokens = 16;
constexpr double kLeastShareOfGeneration = 0.1;
constexpr double kLeastPromptPadding = 0.2;

}  // namespace

std::optional<Pitfall> find_uncached_generation(const CheckedProcess& checked) {
  const UncachedGeneration sum = checked.process.facts.generation.value_or(UncachedGeneration());
  const double share = checked.share_of_loop(sum.seconds).value_or(0);
  if (sum.tokens < kFewestUncachedTokens || sum.positions / sum.tokens < kCostlyContext ||
      share < kLeastShareOfGeneration)
    return std::nullopt;

  Pitfall pitfall{make_finding(kFindings.no_cache, "")};
  const bool trains = checked.process.detectors->trains();
  std::string message = "generate() recomputes the whole context for each token, " +
                        counted(sum.positions / sum.tokens, "position") +
                        " on average, because use_cache is False" +
                        pitfall.name_line(", set in ", sum.set_at) + ".";
  if (sum.called_at && sum.called_at != sum.set_at)
    message += pitfall.name_line(" It is called in ", sum.called_at, share) + ".";
  if (trains) message += " Those calls take " + whole_percent(share) + " of the loop's time.";
  pitfall.finding.message = message;
  pitfall.finding.evidence = {{"tokens", static_cast<double>(sum.tokens)},
                              {"positions", static_cast<double>(sum.positions)},
                              {"generate_s", sum.seconds}};
  pitfall.is_same_loss = [trains, share](const Finding& each) {
    // Where each token is a step, steps grow with their context.
    if (!trains) {
      return is_kind_of(kFindings.creeping_slowdown, each) &&
             (!each.section || names_section(each, "forward"));
    }
    return (is_finding(kFindings.rollouts, each) || is_finding(kFindings.evaluation, each)) &&
           share > gain_of(each) / 2;
  };
  pitfall.replaces_them = !trains;
  return pitfall;
}

std::optional<Pitfall> find_padded_prompts(const CheckedProcess& checked) {
  const PromptPadding sum = checked.process.facts.prompts.value_or(PromptPadding());
  const double padding =
      ratio(static_cast<double>(sum.padding), static_cast<double>(sum.positions)).value_or(0);
  // These leave out the warm-up, whose prefill also loads libraries and compiles.
  const ThroughputStats& rates = checked.snapshot.throughput;
  const double prefills = ratio(rates.prefill.wall.count(), rates.run.wall.count()).value_or(0);
  const double share = padding * std::min(prefills, 1.0);
  if (padding < kLeastPromptPadding || share < kLeastShareOfGeneration) return std::nullopt;

  Pitfall pitfall{make_finding(kFindings.padded_prompts, "")};
  const double gain = 1 / std::max(1 - share, 0.01);
  pitfall.finding.message =
      "Padding is " + whole_percent(padding) + " of the prompt tokens that " +
      "generate() computes" + pitfall.name_line(" when it is called in ", sum.called_at, share) +
      ", and prefills take " + whole_percent(prefills) +
      " of its time. Without the padding, generation would be about " + format_gain(gain) + ".";
  pitfall.finding.ratio = gain;
  pitfall.finding.evidence = {{"padding", padding}, {"share", share}};
  return pitfall;
}

}  // namespace stepwatch::detail
