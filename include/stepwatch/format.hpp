// Snapshots and runs as text, JSON and flat metrics:
//
//   std::cout << stepwatch::format_table(stepwatch::snapshot(), "epoch 3");
#pragma once

#include <stepwatch/detail/api.h>

#include <map>
#include <string>
#include <string_view>

namespace stepwatch {

struct Profile;
struct ProfileReport;
struct Run;
struct Snapshot;

struct TableStyle {
  unsigned width = 100;  // the least useful columns are left out to fit
  bool color = false;
  bool unicode = true;
  bool all = false;  // every row and finding, however small and however many
};

STEPWATCH_API std::string format_table(const Snapshot& snapshot, std::string_view title = "timings",
                                       const TableStyle& style = {});

// What `stepwatch report` prints.
STEPWATCH_API std::string format_report(const Run& run, const TableStyle& style = {});

// What `stepwatch report --json` prints.
STEPWATCH_API std::string to_json(const Run& run);

STEPWATCH_API std::string format_report(const ProfileReport& report, const TableStyle& style = {});
STEPWATCH_API std::string to_json(const ProfileReport& report);
// Keys such as "decode/tokens_per_s" and "decode/own_s/lm_head".
STEPWATCH_API std::map<std::string, double> as_dict(const Profile& profile);

// Keys such as "time_s/forward/attention", "calls/forward" and "counter/cache_hit", for loggers.
STEPWATCH_API std::map<std::string, double> as_dict(const Snapshot& snapshot);

}  // namespace stepwatch
