#include "diagnosis/checks/over_peak.hpp"

#include <stepwatch/snapshot.hpp>

#include "base/text.hpp"
#include "base/units.hpp"

namespace stepwatch::detail {
namespace {

// Exactly 100% passes, whatever the rounding.
constexpr double kWholePeak = 1 + 1e-9;

struct HighestShare {
  const char* name = nullptr;
  double share = kWholePeak;

  void consider(const char* figure, std::optional<double> value) {
    if (value && *value > share) *this = {.name = figure, .share = *value};
  }

  [[nodiscard]] Finding finding(const std::string& whose, const char* advice) const {
    return {.kind = "over_peak",
            .severity = Severity::warning,
            .message = whose + name + " is " + format_percent(share) +
                       ", over the peak. Check the count of FLOPs or bytes, the dtype, the peak, " +
                       advice};
  }
};

}  // namespace

std::vector<Finding> over_peak(const Snapshot& snapshot) {
  std::vector<Finding> found;
  if (snapshot.steps.count() > 0) {
    HighestShare highest;
    // Not `now` or `warmup`: a host that runs ahead of its device has a few short steps.
    for (const Rates& rates :
         {snapshot.steps.rates(), snapshot.throughput.run, snapshot.throughput.window}) {
      highest.consider("MFU", rates.mfu());
      highest.consider("MBU", rates.mbu());
      if (rates.mfu() <= kWholePeak) highest.consider("HFU", rates.hfu());
    }
    if (highest.name != nullptr)
      found.push_back(highest.finding("", "and the settings devices and model_parallel."));
  }
  for (const auto& [path, stats] : snapshot.sections) {
    if (!stats.throughput) continue;
    HighestShare highest;
    highest.consider("MFU", stats.throughput->mfu);
    highest.consider("MBU", stats.throughput->mbu);
    if (highest.name == nullptr) continue;
    found.push_back(highest.finding("In \"" + printable(path) + "\", ",
                                    "and that it has device time. Bytes may come from a cache."));
    found.back().section = path;
  }
  return found;
}

}  // namespace stepwatch::detail
