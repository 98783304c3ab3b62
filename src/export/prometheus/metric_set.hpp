// Prometheus metrics as data, and as text.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <stepwatch/timing.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch::detail {

using MetricLabels = std::vector<std::pair<std::string, std::string>>;

struct MetricSample {
  std::string name;
  MetricLabels labels;
  double value = 0;
};

struct MetricFamily {
  std::string name;
  std::string type;
  std::string help;
  std::vector<MetricSample> samples;
};

// A metric's name, without "stepwatch_", and its help.
struct Metric {
  std::string name;
  std::string help;
};

// Gathers samples in any order. A value that is absent gives no sample.
class MetricSet {
 public:
  // Throws std::invalid_argument for a label whose name is not valid, or is `reserved`.
  MetricSet(const std::map<std::string, std::string>& common,
            std::span<const std::string_view> reserved);

  void counter(const Metric& metric, std::optional<double> value, const MetricLabels& labels = {});
  void counter(const Metric& metric, std::optional<Seconds> time, const MetricLabels& labels = {});
  void gauge(const Metric& metric, std::optional<double> value, const MetricLabels& labels = {});
  void histogram(const Metric& metric, const Distribution& times,
                 std::span<const std::uint64_t> bounds_ns, const MetricLabels& labels = {});

  // In the order of their first samples.
  [[nodiscard]] std::vector<MetricFamily> take() && { return std::move(families_); }

 private:
  void add(const Metric& metric, const char* type, const char* suffix, const MetricLabels& labels,
           double value);

  MetricLabels common_;
  std::vector<MetricFamily> families_;
  std::map<std::string, std::size_t> places_;
};

// Version 0.0.4 of the text format.
std::string metrics_text(const std::vector<MetricFamily>& families);

}  // namespace stepwatch::detail
