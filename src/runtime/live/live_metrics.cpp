#include "runtime/live/live_metrics.hpp"

#include "base/output_file.hpp"
#include "export/prometheus/prometheus.hpp"
#include "record/thread_tree.hpp"
#include "record/threads.hpp"
#include "runtime/session.hpp"

namespace stepwatch {

std::vector<detail::MetricFamily> detail::live_metrics(RecorderBase& recorder,
                                                       const PrometheusOptions& options) {
  const Session& session = RecorderAccess::session(recorder);
  // No poll of the devices: a scrape comes on a server's thread, where one could break the
  // application's graph capture.
  if (ThreadTree* tree = find_own_tree(*session.collector().shared()))
    tree->steps().finish_paused();
  const Snapshot whole = session.collector().lifetime();
  std::vector<Finding> found = session.watchdog().diagnose(session.collector(), whole);
  for (Finding& finding : findings(whole)) found.push_back(std::move(finding));
  return metrics_of(whole, found, options);
}

std::string to_prometheus(detail::RecorderBase& recorder, const PrometheusOptions& options) {
  return detail::metrics_text(detail::live_metrics(recorder, options));
}

std::string to_prometheus(const PrometheusOptions& options) {
  return to_prometheus(detail::process_recorder(), options);
}

void write_prometheus(const std::string& path, detail::RecorderBase& recorder,
                      const PrometheusOptions& options) {
  detail::replace_file(path, to_prometheus(recorder, options));
}

void write_prometheus(const std::string& path, const PrometheusOptions& options) {
  write_prometheus(path, detail::process_recorder(), options);
}

}  // namespace stepwatch
