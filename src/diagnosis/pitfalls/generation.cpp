// `generate` with no cache of keys and values.
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

// A pass over fewer positions takes about as long as one over a single position.
constexpr std::uint64_t kCostlyContext = 32;
constexpr std::uint64_t kFewestUncachedTokens = 16;
constexpr double kLeastShareOfGeneration = 0.1;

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

}  // namespace stepwatch::detail
