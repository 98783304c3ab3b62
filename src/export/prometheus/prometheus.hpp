// The metrics that docs/prometheus.md lists.
#pragma once

#include <stepwatch/export.hpp>
#include <stepwatch/finding.hpp>
#include <stepwatch/snapshot.hpp>
#include <vector>

#include "export/prometheus/metric_set.hpp"

namespace stepwatch::detail {

// Throws what to_prometheus would for any run, before there is one.
STEPWATCH_API void check_for_runs(const PrometheusOptions& options);

std::vector<MetricFamily> metrics_of(const Snapshot& snapshot, const std::vector<Finding>& found,
                                     const PrometheusOptions& options);

}  // namespace stepwatch::detail
