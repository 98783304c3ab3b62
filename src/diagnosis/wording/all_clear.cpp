// What is said of steps in which nothing was found.
#include <algorithm>

#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {

Finding all_clear(const Bottlenecks& bottlenecks) {
  const std::string step = "a step of " + format_time(Seconds(bottlenecks.step_s));
  Finding finding =
      make_finding(kFindings.all_clear, "All clear: nothing but its own work limits " + step +
                                            ", and it has not slowed.");
  if (bottlenecks.device_busy) {
    constexpr double kLeastDoubt = 0.1;
    const double least = std::max(*bottlenecks.device_busy - bottlenecks.device_unseen, 0.0);
    const std::string from =
        bottlenecks.device_unseen >= kLeastDoubt ? whole_percent(least) + " to " : "";
    finding = make_finding(
        kFindings.device_bound,
        "All clear: the device is the limit. It has work for " + from +
            whole_percent(*bottlenecks.device_busy) + " of " + step + ", and has not slowed." +
            (bottlenecks.has_ranks ? " A kernel that waits for another rank counts as work." : ""));
    finding.evidence["device_busy"] = *bottlenecks.device_busy;
  }
  finding.evidence["step_s"] = bottlenecks.step_s;
  return finding;
}

}  // namespace stepwatch::detail
