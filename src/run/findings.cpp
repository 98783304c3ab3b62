// What a snapshot or a run says about its own completeness.
#include <algorithm>
#include <stepwatch/finding.hpp>
#include <stepwatch/run.hpp>
#include <stepwatch/snapshot.hpp>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/checks/measurement_checks.hpp"
#include "diagnosis/checks/over_peak.hpp"
#include "run/ranks.hpp"

namespace stepwatch {
namespace {

using detail::counted;
using detail::format_count;
using detail::format_time;

std::string overflow_message(const Snapshot& snapshot) {
  std::string message = counted(snapshot.dropped.over_limit, "call") + " went past the limits of " +
                        format_count(detail::kMaxPaths) + " paths, " +
                        format_count(detail::kMaxDepth) + " levels and " +
                        format_count(detail::kMaxCounters) + " counters.";
  if (const SectionStats* row = snapshot.find({kOverflowName})) {
    message += std::string(" \"") + kOverflowName + "\" holds " + format_count(row->count()) +
               " of them, " + format_time(row->total()) + " in all.";
  }
  return message + " Keep ids and step numbers out of names.";
}

void add_device_findings(const Snapshot& snapshot, std::vector<Finding>& found) {
  const auto add = [&](std::uint64_t count, const char* kind, Severity severity,
                       const char* cause) {
    if (count == 0) return;
    found.push_back({.kind = kind,
                     .severity = severity,
                     .message = "No device time for " + counted(count, "section") + cause});
  };
  add(snapshot.dropped.device_errors, "device_error", Severity::warning,
      ", after a driver error, a device reset or a fork.");
  add(snapshot.dropped.device_queue_full, "device_queue_full", Severity::warning,
      ": too many were waiting for the device. Time fewer, larger blocks.");
  add(snapshot.dropped.device_in_capture, "graph_capture", Severity::info,
      " inside a graph capture. Put a section round the replay.");
  add(snapshot.device_pending, "device_pending", Severity::info,
      " yet: the device had not got there. wait_for_devices() waits for it.");
}

Finding unended(const Run& run, const Process& first, std::uint64_t count) {
  std::string who = "Process " + std::to_string(first.pid);
  if (count > 1) who += " and " + counted(count - 1, "other");
  if (run.processes.size() == 1) who = "The process";
  return {
      .kind = "incomplete",
      .severity = Severity::warning,
      .message = who + " did not end: still running, or killed. Figures stop at the last flush.",
      .rank = count == 1 ? first.rank : std::nullopt};
}

}  // namespace

std::string_view to_string(Severity severity) noexcept {
  if (severity == Severity::info) return "info";
  return severity == Severity::warning ? "warning" : "error";
}

std::vector<Finding> findings(const Snapshot& snapshot) {
  std::vector<Finding> found;
  const auto warn = [&](const char* kind, std::string message) {
    found.push_back({.kind = kind, .severity = Severity::warning, .message = std::move(message)});
  };
  const Dropped& dropped = snapshot.dropped;
  if (dropped.invalid_names > 0) {
    warn("invalid_name", counted(dropped.invalid_names, "call") +
                             " had a name that is empty, over " +
                             format_count(detail::kMaxNameBytes) + " bytes or not UTF-8. See \"" +
                             kInvalidName + "\".");
  }
  if (dropped.invalid_values > 0) {
    warn("invalid_value",
         "Dropped " + counted(dropped.invalid_values, "negative, NaN or oversized value") + ".");
  }
  if (dropped.over_limit > 0) warn("overflow", overflow_message(snapshot));
  if (dropped.internal_errors > 0) {
    warn("internal_error", "Dropped " + counted(dropped.internal_errors, "sample") +
                               " after an error in stepwatch, such as running out of memory.");
  }
  if (dropped.failed_writes > 0) {
    warn("failed_write", "The disk refused " + counted(dropped.failed_writes, "write") +
                             ". Their data went out with a later one.");
  }
  if (dropped.unsaved_observations > 0) {
    warn("unsaved_observation",
         "Sensor readings and traces waited too long for the disk, and the oldest " +
             format_count(dropped.unsaved_observations) + " were dropped.");
  }
  add_device_findings(snapshot, found);
  const auto append = [&](const std::vector<Finding>& more) {
    found.insert(found.end(), more.begin(), more.end());
  };
  append(detail::over_peak(snapshot));
  append(detail::check_steps(snapshot).violations);
  if (snapshot.profile) append(checked(*snapshot.profile).violations);
  return found;
}

std::vector<Finding> findings(const Run& run) {
  std::vector<Finding> found;
  found.reserve(run.damage.size());
  for (const Damage& damage : run.damage) {
    found.push_back({.kind = "damaged_file",
                     .severity = Severity::error,
                     .message = detail::printable(damage.file + ": " + damage.description) +
                                ". Figures come from the parts that are whole."});
  }
  const Process* first_unended = nullptr;
  std::uint64_t count = 0;
  for (std::size_t place = 0; place < run.processes.size(); ++place) {
    const Process& process = run.processes[place];
    if (!process.ended && !detail::was_restarted(run, place) && count++ == 0)
      first_unended = &process;
  }
  if (first_unended != nullptr) found.push_back(unended(run, *first_unended, count));
  for (const auto& more : {detail::rank_findings(run), findings(run.snapshot), run.diagnoses})
    found.insert(found.end(), more.begin(), more.end());
  if (!run.missing_ranks.empty() ||
      std::ranges::count(found, Severity::error, &Finding::severity) > 0)
    std::erase_if(found, [](const Finding& finding) { return finding.kind == "all_clear"; });
  return found;
}

}  // namespace stepwatch
