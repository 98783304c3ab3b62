// A profile as the JSON object that docs/reference/commands.md describes.
#include <stepwatch/format.hpp>

#include "export/json/json_parts.hpp"

namespace stepwatch {
namespace detail {
namespace {

void write_operations(JsonWriter& json, const OperationTable& table) {
  json.key("operations").objects(table.sorted_by_time(), [&](const Operation& operation) {
    json.field("name", operation.name);
    json.field("role", operation.role);
    json.field("own_s", operation.own);
    write_calls(json, operation);
  });
}

void write_phase(JsonWriter& json, std::string_view name, const Phase& phase) {
  const bool took_place = phase.rates.steps > 0 || phase.rates.wall > Seconds{};
  json.object_or_null(name, took_place ? &phase : nullptr, [&](const Phase& /*phase*/) {
    json.field("passes", phase.rates.steps);
    json.field("sampled_passes", phase.sampled.count());
    json.field("wall_s", phase.rates.wall);
    write_rates(json, phase.rates);
    write_operations(json, phase);
  });
}

}  // namespace

void write_profile(JsonWriter& json, const ProfileReport& report) {
  json.field("is_real_data", report.is_real_data);
  json.field("total_s", report.total);
  json.field("total_source", report.total_source);
  json.field("covered_s", report.covered());
  json.field("tokens", report.tokens);
  json.field("tokens_per_s", report.tokens_per_s());
  json.field("num_layers", report.num_layers);
  json.field("overhead", report.overhead);
  write_operations(json, report);
  write_phase(json, "prefill", report.prefill);
  write_phase(json, "decode", report.decode);
  write_phase(json, "forward", report.forward);
  write_basis(json, report.basis);
  json.field("checks", report.checks);
  json.key("violations").objects(report.violations, [&](const Finding& finding) {
    write_finding(json, finding);
  });
}

}  // namespace detail

std::string to_json(const ProfileReport& report) {
  detail::JsonWriter json;
  json.object([&] {
    json.field("schema", detail::kJsonSchema);
    write_profile(json, report);
  });
  return json.text();
}

}  // namespace stepwatch
