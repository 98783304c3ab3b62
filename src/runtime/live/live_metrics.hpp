// The Prometheus metrics of a recorder that is at work.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/export.hpp>
#include <vector>

#include "export/prometheus/metric_set.hpp"

namespace stepwatch::detail {

STEPWATCH_API std::vector<MetricFamily> live_metrics(RecorderBase& recorder,
                                                     const PrometheusOptions& options);

}  // namespace stepwatch::detail
