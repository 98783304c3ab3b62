#include "export/prometheus/metric_set.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <stepwatch/detail/buckets.hpp>

#include "base/sums.hpp"
#include "base/text.hpp"
#include "export/spelling.hpp"

namespace stepwatch::detail {
namespace {

struct OpenedDistribution : Distribution {
  explicit OpenedDistribution(const Distribution& times) : Distribution(times) {}
  using Distribution::stats;
};

bool is_label_name(std::string_view name) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  const auto is_allowed = [&](char letter) {
    return is_digit(letter) || letter == '_' || (letter >= 'a' && letter <= 'z') ||
           (letter >= 'A' && letter <= 'Z');
  };
  return !name.empty() && !is_digit(name.front()) && !name.starts_with("__") &&
         std::ranges::all_of(name, is_allowed);
}

void append_sample(std::string& text, const MetricSample& sample) {
  text += sample.name;
  char before = '{';
  for (const auto& [name, value] : sample.labels) {
    text.append(1, std::exchange(before, ',')).append(name).append("=");
    text += '"' + escaped(value, "\"\\") + '"';
  }
  text += sample.labels.empty() ? " " : "} ";
  if (std::isfinite(sample.value)) {
    append_shortest(text, sample.value);
  } else if (std::isnan(sample.value)) {
    text += "NaN";
  } else {
    text += sample.value > 0 ? "+Inf" : "-Inf";
  }
  text += '\n';
}

// As prometheus_client spells it, and as Prometheus 3 stores it: "1.0", "0.0005", "5e-05".
std::string bound_label(std::uint64_t ns) {
  constexpr std::uint64_t kLeastPlainNs = 100'000;
  std::string text;
  if (ns < kLeastPlainNs) {
    append_shortest(text, to_seconds(ns).count());
    return text;
  }
  text = std::to_string(to_seconds(ns).count());  // six decimals, which is enough for the bounds
  while (text.ends_with('0') && !text.ends_with(".0")) text.pop_back();
  return text;
}

}  // namespace

MetricSet::MetricSet(const std::map<std::string, std::string>& common,
                     std::span<const std::string_view> reserved) {
  for (const auto& [name, value] : common) {
    const std::string label = "the label \"" + printable(name) + "\" ";
    if (!is_label_name(name)) {
      throw std::invalid_argument(label +
                                  "is not valid: use ASCII letters, digits and \"_\", "
                                  "and start with neither a digit nor \"__\"");
    }
    if (std::ranges::find(reserved, name) != reserved.end())
      throw std::invalid_argument(label + "is one that stepwatch sets");
    common_.emplace_back(name, printable(value));
  }
}

void MetricSet::add(const Metric& metric, const char* type, const char* suffix,
                    const MetricLabels& labels, double value) {
  const auto [place, is_new] = places_.try_emplace(metric.name, families_.size());
  if (is_new) {
    families_.push_back(
        {.name = "stepwatch_" + metric.name, .type = type, .help = metric.help, .samples = {}});
  }
  MetricFamily& family = families_[place->second];
  MetricSample sample{.name = family.name + suffix, .labels = common_, .value = value};
  for (const auto& [name, text] : labels) sample.labels.emplace_back(name, printable(text));
  family.samples.push_back(std::move(sample));
}

void MetricSet::counter(const Metric& metric, std::optional<double> value,
                        const MetricLabels& labels) {
  if (value) add(metric, "counter", "", labels, *value);
}

void MetricSet::counter(const Metric& metric, std::optional<Seconds> time,
                        const MetricLabels& labels) {
  if (time) counter(metric, time->count(), labels);
}

void MetricSet::gauge(const Metric& metric, std::optional<double> value,
                      const MetricLabels& labels) {
  if (value) add(metric, "gauge", "", labels, *value);
}

void MetricSet::histogram(const Metric& metric, const Distribution& times,
                          std::span<const std::uint64_t> bounds_ns, const MetricLabels& labels) {
  const OpenedDistribution opened(times);
  const std::vector<Bucket>& buckets = opened.stats().buckets;
  MetricLabels bounded = labels;
  std::string& bound = bounded.emplace_back("le", "").second;
  auto next = buckets.begin();
  std::uint64_t within = 0;
  for (const std::uint64_t ns : bounds_ns) {
    // The bucket that holds the bound counts, so that no sample within the bound is missed.
    for (; next != buckets.end() && next->index <= bucket_of(ns); ++next) within += next->count;
    bound = bound_label(ns);
    add(metric, "histogram", "_bucket", bounded, static_cast<double>(within));
  }
  bound = "+Inf";
  add(metric, "histogram", "_bucket", bounded, static_cast<double>(times.count()));
  add(metric, "histogram", "_sum", labels, times.total().count());
  add(metric, "histogram", "_count", labels, static_cast<double>(times.count()));
}

std::string metrics_text(const std::vector<MetricFamily>& families) {
  std::string text;
  for (const MetricFamily& family : families) {
    text.append("# HELP ").append(family.name).append(" ").append(family.help).append("\n");
    text.append("# TYPE ").append(family.name).append(" ").append(family.type).append("\n");
    for (const MetricSample& sample : family.samples) append_sample(text, sample);
  }
  return text;
}

}  // namespace stepwatch::detail
