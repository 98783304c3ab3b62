// A comparison of two runs as the JSON object that docs/reference/benchmarking.md describes.
#include <stepwatch/run_comparison.hpp>

#include "export/json/json_parts.hpp"

namespace stepwatch {
namespace detail {
namespace {

void write_time_change(JsonWriter& json, std::string_view key,
                       const std::optional<TimeChange>& change) {
  json.object_or_null(key, change, [&](const TimeChange& own) {
    json.field("baseline_s", own.baseline);
    json.field("candidate_s", own.candidate);
    json.field("difference_s", own.difference());
    json.field("margin_s", own.margin);
    json.field("ratio", own.ratio);
    own.interval ? json.field("interval", std::vector{own.interval->low, own.interval->high})
                 : json.key("interval").null();
  });
}

void write_compared_run(JsonWriter& json, std::string_view key, const ComparedRun& run) {
  json.key(key).object([&] {
    json.field("id", run.id);
    json.field("steps", run.steps);
    json.field("requests", run.requests);
    json.field("warmup_steps", run.warmup_steps);
    json.field("world_size", run.world_size);
    json.text_or_null("device", run.device);
    json.field("on_device_timeline", run.on_device_timeline);
    json.field("stack_samples", run.stack_samples);
    json.field("mfu", run.mfu);
    write_basis(json, run.basis);
  });
}

void write_operator_changes(JsonWriter& json, const OperatorComparison& found) {
  const auto write_calls_change = [&](const CallsChange& each) {
    json.field("name", each.name);
    write_time_change(json, "time", each.time);
    json.field("baseline_calls", each.baseline_calls);
    json.field("candidate_calls", each.candidate_calls);
    json.field("cause", each.cause);
    json.field("explanation", each.explanation);
  };
  json.field("per_step", found.per_step);
  json.field("summary", found.summary);
  json.field("note", found.note);
  json.key("on_host").objects(found.on_host, write_calls_change);
  json.key("on_device").objects(found.on_device, write_calls_change);
  json.key("kernels").objects(found.kernels, write_calls_change);
  json.object_or_null("device", found.device, [&](const DeviceChange& device) {
    write_time_change(json, "busy", device.busy);
    write_time_change(json, "exposed_communication", device.exposed_communication);
    write_time_change(json, "idle", device.idle);
    json.key("idle_by_cause").object([&] {
      for (const auto& [cause, time] : device.idle_by_cause) write_time_change(json, cause, time);
    });
  });
}

}  // namespace
}  // namespace detail

std::string to_json(const RunComparison& comparison) {
  detail::JsonWriter json;
  const auto finding = [&](const Finding& one) { write_finding(json, one); };
  json.object([&] {
    json.field("schema", detail::kJsonSchema);
    json.field("verdict", comparison.verdict);
    json.field("unit", comparison.unit());
    json.field("fail_above_percent", comparison.fail_above_percent);
    json.field("gate", comparison.gate);
    json.field("steps_gate", comparison.steps_gate);
    detail::write_compared_run(json, "baseline", comparison.baseline);
    detail::write_compared_run(json, "candidate", comparison.candidate);
    detail::write_time_change(json, "per_step", comparison.per_step);
    detail::write_time_change(json, "per_token", comparison.per_token);
    detail::write_time_change(json, "per_sample", comparison.per_sample);
    json.key("latencies").objects(comparison.latencies, [&](const LatencyChange& latency) {
      json.field("figure", latency.figure);
      json.field("percent", latency.percent);
      detail::write_time_change(json, "time", latency.time);
      json.field("gate", latency.gate);
    });
    json.key("sections").objects(comparison.sections, [&](const SectionChange& section) {
      json.field("path", section.path);
      json.field("aside", section.aside);
      json.field("moved", section.moved);
      detail::write_time_change(json, "time", section.time);
      detail::write_time_change(json, "host", section.host);
      detail::write_time_change(json, "device", section.device);
    });
    detail::write_time_change(json, "unattributed", comparison.unattributed);
    detail::write_time_change(json, "overlap", comparison.overlap);
    json.field("code_unit", comparison.code_unit);
    json.key("code").objects(comparison.code, [&](const LineChange& line) {
      json.field("function", line.function);
      json.field("file", line.file);
      json.field("line", line.line);
      json.field("baseline_line", line.baseline_line);
      json.text_or_null("calls", line.calls);
      json.field("thread", line.thread);
      detail::write_time_change(json, "time", line.time);
    });
    json.object_or_null("operators", comparison.operators, [&](const OperatorComparison& found) {
      detail::write_operator_changes(json, found);
    });
    json.text_or_null("why_no_operators", comparison.why_no_operators);
    json.object_or_null("cause", comparison.cause, finding);
    json.field("incomparable", comparison.incomparable);
    json.key("findings").objects(comparison.findings, finding);
  });
  return json.text();
}

}  // namespace stepwatch
