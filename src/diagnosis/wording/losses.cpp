// A low goodput in words.
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {

Finding describe(const Losses& losses, const std::optional<Finding>& all_clear) {
  constexpr double kLeastNamedShare = 0.05;
  const double wall_s = (losses.goodput.wall - losses.goodput.idle).count();
  const char* without_idle = losses.goodput.idle > Seconds{} ? ", not counting idle time" : "";
  std::vector<std::string> parts;
  double lost_s = 0;
  for (const Loss& loss : losses.untold) {
    lost_s += loss.seconds;
    if (!parts.empty() && loss.seconds < kLeastNamedShare * wall_s) continue;
    parts.push_back(loss.name + std::string(parts.empty() ? " took " : " ") +
                    format_time(Seconds(loss.seconds)) + " (" +
                    whole_percent(loss.seconds / wall_s) + ")");
  }
  Finding finding = make_finding(
      *losses.untold.front().type,
      "Productive steps took only " + whole_percent(losses.goodput.share()) + " of the run's " +
          format_time(Seconds(wall_s)) + without_idle + ": " + listed(parts) + ".");
  finding.evidence = {{"goodput", losses.goodput.share()}, {"lost_s", lost_s}};
  if (all_clear)
    finding.message.append(" ").append(kAboutTheSteps).append(" " + with_advice(*all_clear));
  return finding;
}

}  // namespace stepwatch::detail
