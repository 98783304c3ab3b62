#include "export/json/json_parts.hpp"

#include "data/rates/rate_figures.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {
namespace {

template <class Layers>
void write_layers(JsonWriter& json, const Layers& layers) {
  json.key("layers").objects(layers, [&](const auto& entry) {
    json.field("layer", entry.first);
    write_totals(json, entry.second);
  });
}

}  // namespace

void write_totals(JsonWriter& json, const Distribution& timing) {
  json.field("count", timing.count());
  json.field("total_s", timing.total());
}

void write_distribution(JsonWriter& json, const Distribution& timing) {
  json.field("mean_s", timing.mean());
  json.field("min_s", timing.min());
  json.field("p50_s", timing.percentile(50));
  json.field("p90_s", timing.percentile(90));
  json.field("p99_s", timing.percentile(99));
  json.field("max_s", timing.max());
}

void write_rates(JsonWriter& json, const Rates& rates) {
  for (const WorkField& field : kWorkFields) json.field(field.name, rates.work.*field.member);
  for (const RateFigure& figure : kRateFigures) json.field(figure.name, (rates.*figure.get)());
}

void write_calls(JsonWriter& json, const CallStats& stats) {
  write_totals(json, stats);
  json.field("self_s", stats.self());
  write_distribution(json, stats);
  write_layers(json, stats.per_layer);
  write_optional_object(json, "device", stats.device.count() > 0 ? &stats.device : nullptr,
                        [&](const DeviceStats& device) {
                          write_totals(json, device);
                          write_distribution(json, device);
                          write_layers(json, device.per_layer);
                        });
}

void write_basis(JsonWriter& json, const std::optional<Basis>& basis) {
  const auto text = [&](const char* key, const std::string& value) {
    value.empty() ? json.key(key).null() : json.field(key, value);
  };
  write_optional_object(json, "basis", basis ? &*basis : nullptr, [&](const Basis& own) {
    text("device", own.peak.device);
    json.field("devices", own.devices);
    text("dtype", own.peak.dtype);
    json.field("dtype_assumed", own.dtype_assumed);
    json.field("peak_flops", own.peak.flops);
    text("flops_source", own.peak.flops_source);
    json.field("peak_bandwidth", own.peak.bandwidth);
    text("bandwidth_source", own.peak.bandwidth_source);
    text("convention", own.convention);
    text("hint", own.peak.hint);
  });
}

void write_finding(JsonWriter& json, const Finding& finding) {
  json.field("kind", finding.kind);
  json.field("severity", to_string(finding.severity));
  json.field("message", finding.message);
  json.field("section", finding.section);
  json.field("rank", finding.rank);
  json.field("onset_step", finding.onset_step);
  json.field("end_step", finding.end_step);
  json.field("ratio", finding.ratio);
  finding.cause.empty() ? json.key("cause").null() : json.field("cause", finding.cause);
  json.key("evidence").object([&] {
    for (const auto& [name, value] : finding.evidence) json.field(name, value);
  });
}

void write_checks(JsonWriter& json, const Verdicts& verdicts) {
  json.key("checks").object([&] {
    for (const auto& [kind, outcome] : verdicts.checks) json.field(kind, to_string(outcome));
  });
}

}  // namespace stepwatch::detail
