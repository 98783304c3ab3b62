// Handing what was recorded to other tools:
//
//   stepwatch::write_prometheus("/var/lib/node_exporter/train.prom");   // this process, now
//   stepwatch::write_trace("trace.json", stepwatch::read_run("runs"));  // for Perfetto
//
// A file is replaced in one move, once it is whole. One that cannot be written throws Error.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstddef>
#include <map>
#include <stepwatch/error.hpp>
#include <string>
#include <vector>

namespace stepwatch {

struct Run;

namespace detail {
class RecorderBase;
}

struct PrometheusOptions {
  // On every series. A name that is not valid, or is stepwatch's, throws std::invalid_argument.
  std::map<std::string, std::string> labels{};
  // Of sections, of counters and of gauges, each. Those left out are counted.
  std::size_t max_names = 100;
};

// Prometheus's text format, of all that the process-wide recorder or a `Recorder` has seen: a reset
// does not lower it. Any thread may call these, because they never call a device's driver.
STEPWATCH_API std::string to_prometheus(const PrometheusOptions& options = {});
STEPWATCH_API std::string to_prometheus(detail::RecorderBase& recorder,
                                        const PrometheusOptions& options = {});
// Of all a run's processes together, with a few series for each rank.
STEPWATCH_API std::string to_prometheus(const Run& run, const PrometheusOptions& options = {});

STEPWATCH_API void write_prometheus(const std::string& path, const PrometheusOptions& options = {});
STEPWATCH_API void write_prometheus(const std::string& path, detail::RecorderBase& recorder,
                                    const PrometheusOptions& options = {});
STEPWATCH_API void write_prometheus(const std::string& path, const Run& run,
                                    const PrometheusOptions& options = {});

struct TraceOptions {
  // By default all. One that the run lacks throws std::invalid_argument.
  std::vector<int> ranks{};
};

// Chrome trace JSON. It reads the run's files again.
STEPWATCH_API void write_trace(const std::string& path, const Run& run,
                               const TraceOptions& options = {});

struct StackExportOptions {
  std::vector<int> ranks{};  // as for a trace
};

// The samples of a run's Python stacks. These read its files again, and throw Error if it has none.
STEPWATCH_API void write_speedscope(const std::string& path, const Run& run,
                                    const StackExportOptions& options = {});
STEPWATCH_API void write_pprof(const std::string& path, const Run& run,
                               const StackExportOptions& options = {});

}  // namespace stepwatch
