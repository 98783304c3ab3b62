// A saved run as the JSON object that docs/commands.md describes.
#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>

#include "data/drops.hpp"
#include "data/rates/rate_figures.hpp"
#include "data/request_figures.hpp"
#include "data/steps/step_rows.hpp"
#include "diagnosis/checks/measurement_checks.hpp"
#include "export/json/json_parts.hpp"

namespace stepwatch {
namespace {

using detail::JsonWriter;

void write_throughput(JsonWriter& json, const ThroughputStats& stats) {
  for (const detail::RateSpan& span : detail::kRateSpans) {
    const Rates& rates = stats.*span.member;
    json.key(span.name).object([&] {
      json.field("steps", rates.steps);
      json.field("wall_s", rates.wall);
      write_rates(json, rates);
    });
  }
  write_basis(json, stats.basis);
  const FlopsNote& note = stats.flops_note;
  note.text.empty() ? json.key("flops_note").null() : json.field("flops_note", note.text);
  json.field("flops_partial", note.partial);
}

void write_section_rates(JsonWriter& json, const SectionThroughput& rates) {
  json.field("calls", rates.calls);
  for (const detail::SectionFigure& figure : detail::kSectionFigures)
    json.field(figure.name, rates.*figure.member);
  rates.bound ? json.field("bound", to_string(*rates.bound)) : json.key("bound").null();
}

void write_streams(JsonWriter& json, const Snapshot& snapshot) {
  json.key("streams").objects(snapshot.streams, [&](const auto& entry) {
    json.field("label", entry.first);
    json.field("wall_s", entry.second.wall);
    json.field("timed_s", entry.second.timed);
    json.field("outside_s", entry.second.outside());
  });
  json.field("device_pending", snapshot.device_pending);
}

void write_section(JsonWriter& json, const Path& path, const SectionStats& stats) {
  json.field("path", path);
  write_calls(json, stats);
  json.key("stepping_thread").object([&] { write_totals(json, stats.stepping_thread); });
  json.key("other_threads").object([&] { write_totals(json, stats.other_threads); });
  json.key("other_processes").object([&] { write_totals(json, stats.other_processes); });
  write_optional_object(json, "throughput", stats.throughput ? &*stats.throughput : nullptr,
                        [&](const SectionThroughput& rates) { write_section_rates(json, rates); });
}

void write_values(JsonWriter& json, const Snapshot& snapshot) {
  json.key("counters").object([&] {
    for (const auto& [name, value] : snapshot.counters) {
      value.real == 0 ? json.field(name, value.whole) : json.field(name, value.value());
    }
  });
  json.key("rates").object([&] {
    for (const auto& [name, rate] : snapshot.rates()) json.field(name, rate);
  });
  json.key("gauges").object([&] {
    for (const auto& [name, value] : snapshot.gauges) json.field(name, value);
  });
  json.key("dropped").object([&] {
    for (const detail::DroppedField& field : detail::kDroppedFields) {
      json.field(field.name, snapshot.dropped.*field.member);
    }
  });
}

void write_inference(JsonWriter& json, const Snapshot& snapshot) {
  write_optional_object(json, "profile", snapshot.profile ? &*snapshot.profile : nullptr,
                        [&](const Profile& profile) { write_profile(json, checked(profile)); });
  json.key("requests").object([&] {
    for (const detail::RequestField& field : detail::kRequestFields) {
      json.key(field.name).object([&] {
        write_totals(json, snapshot.requests.*field.member);
        write_distribution(json, snapshot.requests.*field.member);
      });
    }
  });
}

void write_headline(JsonWriter& json, const Headline& headline) {
  json.field("steps", headline.steps);
  json.field("steady_steps", headline.steady_steps);
  json.field("steady_step_s", headline.steady_step);
  json.field("peak_resident_bytes", headline.peak_resident_bytes);
  json.field("peak_gpu_bytes", headline.peak_gpu_bytes);
}

void write_process(JsonWriter& json, const Process& process) {
  json.field("file", process.file);
  json.field("host", process.host);
  json.field("pid", process.pid);
  json.field("parent_pid", process.parent_pid);
  json.field("rank", process.rank);
  json.field("world_size", process.world_size);
  json.field("device", process.device);
  json.field("command", process.command);
  json.field("definitions", process.definitions);
  json.field("started_unix_s", process.started_unix_s);
  json.field("flushed_unix_s", process.flushed_unix_s);
  json.field("ended", process.ended);
  json.field("step_count", process.step_count);
  json.field("first_step", process.first_step);
  json.field("trace_count", process.trace_count);
  json.key("open_sections").objects(process.open_sections, [&](const OpenSection& open) {
    json.field("path", open.path);
    json.field("thread", open.thread);
    json.field("count", open.count);
    json.field("age_s", open.age);
  });
}

}  // namespace

std::string to_json(const Run& run) {
  JsonWriter json;
  json.object([&] {
    json.field("schema", detail::kJsonSchema);
    json.field("run", run.id);
    json.field("complete", run.complete());
    json.field("elapsed_s", run.snapshot.elapsed);
    json.key("headline").object([&] { write_headline(json, run.headline); });
    json.key("steps").object([&] {
      write_steps(json, run.snapshot.steps);
      write_checks(json, detail::check_steps(run.snapshot));
    });
    json.key("throughput").object([&] { write_throughput(json, run.snapshot.throughput); });
    json.key("sections").objects(run.snapshot.sections, [&](const auto& entry) {
      write_section(json, entry.first, entry.second);
      write_spread(json, run, entry.first);
    });
    write_ranks(json, run);
    write_goodput(json, run);
    write_streams(json, run.snapshot);
    write_values(json, run.snapshot);
    write_inference(json, run.snapshot);
    json.field("own_cost_s", run.snapshot.own_cost);
    json.key("findings").objects(findings(run), [&](const Finding& finding) {
      write_finding(json, finding);
    });
    json.key("processes").objects(run.processes, [&](const Process& process) {
      write_process(json, process);
    });
    json.field("other_runs", run.other_runs);
  });
  return json.text();
}

}  // namespace stepwatch
