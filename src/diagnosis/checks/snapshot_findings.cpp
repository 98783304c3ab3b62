// What a snapshot says about itself: what was dropped, and figures that cannot be right.
#include <algorithm>
#include <stepwatch/snapshot.hpp>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/checks/measurement_checks.hpp"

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

  [[nodiscard]] Finding finding(const std::string& whose, const char* to_check) const {
    return make_finding(kFindings.over_peak,
                        whose + name + " is " + format_percent(share) + ", over the peak.",
                        to_check);
  }
};

std::string overflow_message(const Snapshot& snapshot) {
  std::string message = counted(snapshot.dropped.over_limit, "call") + " went past the limits of " +
                        format_count(kMaxPaths) + " paths, " + format_count(kMaxDepth) +
                        " levels and " + format_count(kMaxCounters) + " counters.";
  if (const SectionStats* row = snapshot.find({kOverflowName})) {
    message += std::string(" \"") + kOverflowName + "\" holds " + format_count(row->count()) +
               " of them, " + format_time(row->total()) + " in all.";
  }
  return message;
}

std::vector<Finding> drop_findings(const Snapshot& snapshot) {
  std::vector<Finding> found;
  const auto add = [&](const FindingType& type, const char* before, std::uint64_t count,
                       const char* noun, const std::string& after) {
    if (count > 0)
      found.push_back(make_finding(type, before + counted(count, noun) + after, kInvalidName));
  };
  const Dropped& dropped = snapshot.dropped;
  add(kFindings.invalid_name, "", dropped.invalid_names, "call",
      " had a name that is empty, over " + format_count(kMaxNameBytes) + " bytes or not UTF-8.");
  add(kFindings.invalid_value, "Dropped ", dropped.invalid_values,
      "negative, NaN or oversized value", ".");
  if (dropped.over_limit > 0)
    found.push_back(make_finding(kFindings.overflow, overflow_message(snapshot)));
  add(kFindings.internal_error, "Dropped ", dropped.internal_errors, "sample",
      " after an error in stepwatch, such as running out of memory.");
  add(kFindings.failed_write, "The disk refused ", dropped.failed_writes, "write",
      ". Their data was saved by a later write.");
  add(kFindings.unsaved_observation, "Dropped the oldest ", dropped.unsaved_observations,
      "observation", ": sensor readings and traces waited too long for the disk.");
  const char* untimed = "No device time for ";
  add(kFindings.device_error, untimed, dropped.device_errors, "section",
      ", after a driver error, a device reset or a fork.");
  add(kFindings.device_queue_full, untimed, dropped.device_queue_full, "section",
      ": too many were waiting for the device.");
  add(kFindings.graph_capture, untimed, dropped.device_in_capture, "section",
      " inside a graph capture.");
  add(kFindings.device_pending, untimed, snapshot.device_pending, "section",
      " yet: the device had not finished that work.");
  return found;
}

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
    if (highest.name != nullptr) {
      found.push_back(highest.finding("", "the settings devices and model_parallel"));
      if (!snapshot.steps.host) {
        found.back().advice +=
            " If a device runs behind the host, as with JAX, call track(loss) before each step().";
      }
    }
  }
  for (const auto& [path, stats] : snapshot.sections) {
    if (!stats.throughput) continue;
    HighestShare highest;
    highest.consider("MFU", stats.throughput->mfu);
    highest.consider("MBU", stats.throughput->mbu);
    if (highest.name == nullptr) continue;
    found.push_back(highest.finding("In \"" + printable(path) + "\", ",
                                    "that it has device time. Bytes may come from a cache"));
    found.back().section = path;
  }
  return found;
}

}  // namespace stepwatch::detail

std::vector<stepwatch::Finding> stepwatch::findings(const Snapshot& snapshot) {
  std::vector<Finding> found = detail::drop_findings(snapshot);
  detail::append(found, detail::over_peak(snapshot));
  detail::append(found, detail::check_steps(snapshot).violations);
  if (snapshot.profile) detail::append(found, checked(*snapshot.profile).violations);
  if (snapshot.is_automatic) std::ranges::for_each(found, detail::suit_to_automatic);
  return found;
}
