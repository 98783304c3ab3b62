// The metrics that docs/reference/outputs.md lists.
#pragma once

#include <stepwatch/export.hpp>
#include <stepwatch/finding.hpp>
#include <stepwatch/snapshot.hpp>
#include <vector>

#include "data/figures.hpp"
#include "export/prometheus/metric_set.hpp"

namespace stepwatch::detail {

// Named by Prometheus's conventions: the prefix, the key, and the unit spelled out.
Metric metric_named(const std::string& prefix, const Figure& figure);
inline Metric metric_of(const RateFigure& row) { return metric_named("", row); }
inline Metric metric_of(const RunFigure& row) { return metric_named("run_", row); }
inline Metric metric_of(const FigureOf<Goodput>& row) { return metric_named("goodput_", row); }
inline Metric metric_of(const RequestField& row) { return metric_named("request_", row); }
inline Metric metric_of(const WorkField& row) {
  return {row.key + std::string("_total"), row.help};
}

// Throws what to_prometheus would for any run, before there is one.
STEPWATCH_API void check_for_runs(const PrometheusOptions& options);

std::vector<MetricFamily> metrics_of(const Snapshot& snapshot, const std::vector<Finding>& found,
                                     const PrometheusOptions& options);

}  // namespace stepwatch::detail
