// A saved run as the JSON object that docs/reference/commands.md describes.
#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>

#include "data/collectives/rank_collectives.hpp"
#include "data/figures.hpp"
#include "data/requests/request_totals.hpp"
#include "diagnosis/checks/measurement_checks.hpp"
#include "export/json/json_parts.hpp"
#include "export/operator_figures.hpp"

namespace stepwatch {
namespace {

using detail::JsonWriter;

void write_throughput(JsonWriter& json, const ThroughputStats& stats) {
  for (const detail::RateSpan& span : detail::kRateSpans) {
    const Rates& rates = stats.*span.member;
    json.key(span.key).object([&] {
      json.field("steps", rates.steps);
      json.field("wall_s", rates.wall);
      write_rates(json, rates);
    });
  }
  write_basis(json, stats.basis);
  const FlopsNote& note = stats.flops_note;
  json.text_or_null("flops_note", note.text);
  json.field("flops_partial", note.partial);
}

void write_section_rates(JsonWriter& json, const SectionThroughput& rates) {
  json.field("calls", rates.calls);
  write_figures(json, detail::kSectionFigures, rates);
  json.field("bound", rates.bound);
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
  json.object_or_null("throughput", stats.throughput,
                      [&](const SectionThroughput& rates) { write_section_rates(json, rates); });
}

void write_values(JsonWriter& json, const Snapshot& snapshot) {
  json.key("counters").object([&] {
    for (const auto& [name, value] : snapshot.counters) {
      value.real == 0 ? json.field(name, value.whole) : json.field(name, value.value());
    }
  });
  json.field("rates", snapshot.rates());
  json.field("gauges", snapshot.gauges);
  json.key("dropped").object([&] {
    for (const detail::DroppedField& field : detail::kDroppedFields) {
      json.field(field.key, snapshot.dropped.*field.member);
    }
  });
}

void write_request_split(JsonWriter& json, const RequestSplit& split) {
  for (const detail::RequestCauseField& cause : detail::kRequestCauses)
    json.field(cause.key, split.*cause.member);
}

void write_slow_requests(JsonWriter& json, const SlowRequests& slow) {
  json.key("requests").objects(slow.requests, [&](const SlowRequest& request) {
    json.field("time_s", request.time);
    json.key("split").object([&] { write_request_split(json, request.split); });
    json.field("arrival_s", request.arrival);
    json.field("prompt_tokens", request.prompt_tokens);
    json.field("output_tokens", request.output_tokens);
    json.field("running", request.running);
  });
  json.object_or_null("mean", slow.requests.empty() ? nullptr : &slow.mean,
                      [&](const RequestSplit& mean) { write_request_split(json, mean); });
}

void write_inference(JsonWriter& json, const Snapshot& snapshot) {
  json.object_or_null("profile", snapshot.profile,
                      [&](const Profile& profile) { write_profile(json, checked(profile)); });
  json.key("requests").object([&] {
    for (const detail::RequestField& field : detail::kRequestFields) {
      json.key(field.key).object(
          [&] { write_distribution(json, snapshot.requests.*field.member); });
    }
  });
  json.key("slowest_requests").object([&] {
    const SlowestRequests all = slowest(snapshot.requests);
    for (const detail::RankedLatency& ranked : detail::kRankedLatencies)
      json.key(ranked.field().key).object([&] { write_slow_requests(json, all.*ranked.slowest); });
  });
}

void write_step_sums(JsonWriter& json, const StepStats& steps) {
  const auto if_stepped = [&](Seconds time) {
    return steps.count() > 0 ? std::optional(time) : std::nullopt;
  };
  write_distribution(json, steps);
  json.field("wall_s", if_stepped(steps.wall));
  json.field("unattributed_s", if_stepped(steps.unattributed));
  const auto write_gaps = [&](const char* key, const Gaps& gaps) {
    json.key(key).objects(gaps, [&](const auto& gap) {
      json.field("place", gap.first);
      json.field("total_s", gap.second);
    });
  };
  write_gaps("gaps", steps.gaps);
  write_gaps("gaps_outside", steps.gaps_outside);
  json.field("idle_s", steps.idle);
  json.field("overlap_s", if_stepped(steps.overlap));
  json.field("host_s", steps.host);
  json.field("device_idle_s", steps.device_idle);
  json.field("device_launching_s", steps.device_launching);
  json.field("pending", steps.pending);
  json.field("data_wait_s", steps.data_wait());
  json.field("communication_s", steps.communication());
  // The work is of pending steps too, and the rates are not.
  for (const detail::WorkField& field : detail::kWorkFields)
    json.field(field.key, steps.work.*field.member);
  write_figures(json, detail::kRateFigures, steps.rates());
  json.key("split").objects(steps.split, [&](const auto& entry) {
    json.field("path", entry.first);
    json.field("count", entry.second.calls);
    json.field("total_s", entry.second.time);
    json.field("device_s", entry.second.device);
    json.field("host_s", entry.second.host);
  });
}

void write_steps(JsonWriter& json, const StepStats& steps) {
  write_step_sums(json, steps);
  json.object_or_null("steady", steps.steady.get(),
                      [&](const StepStats& steady) { write_step_sums(json, steady); });
}

void write_ranks(JsonWriter& json, const Run& run) {
  json.key("ranks").objects(run.ranks, [&](const Rank& rank) {
    json.field("rank", rank.rank);
    json.field("attempts", rank.attempts);
    json.field("workers", rank.workers);
    json.key("steps").object([&] { write_steps(json, rank.steps); });
    write_device(json, detail::device_of(run, rank));
  });
  json.field("missing_ranks", run.missing_ranks);
}

void write_spread(JsonWriter& json, const Run& run, const Path& path) {
  const auto found = run.spread.find(path);
  json.object_or_null("spread", found != run.spread.end() ? &found->second : nullptr,
                      [&](const Spread& spread) {
                        json.field("least_s", spread.least);
                        json.field("median_s", spread.median);
                        json.field("most_s", spread.most);
                        json.field("slowest_rank", spread.slowest_rank);
                      });
}

void write_process_group(JsonWriter& json, const ProcessGroup& group) {
  json.field("name", group.name);
  json.text_or_null("description", group.description);
  json.field("backend", group.backend);
  json.field("size", detail::size_of(group));
  json.field("issued", group.issued);
  json.field("completed", group.completed);
  json.key("recent").objects(group.recent, [&](const Collective& one) {
    json.field("name", one.kind);
    json.field("number", one.number);
    json.field("bytes", one.bytes);
    json.field("peer", one.peer);
    json.field("state", one.state);
  });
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
  json.key("process_groups").objects(process.process_groups(), [&](const ProcessGroup& group) {
    write_process_group(json, group);
  });
  json.key("operator_profiles").objects(process.operator_profiles, [&](const auto& profile) {
    write_profiled_steps(json, profile);
    write_operator_sums(json, profile);
  });
}

void write_run_operators(JsonWriter& json, const Run& run) {
  json.object_or_null("profiled", run.operators,
                      [&](const OperatorProfile& profile) { write_profiled_steps(json, profile); });
  write_operator_sums(json, run.operators.value_or(OperatorProfile()));
}

}  // namespace

std::string to_json(const Run& run) {
  JsonWriter json;
  json.object([&] {
    json.field("schema", detail::kJsonSchema);
    json.field("run", run.id);
    json.field("complete", run.complete());
    json.field("elapsed_s", run.snapshot.elapsed);
    json.key("headline").object([&] { write_figures(json, detail::kRunFigures, run.headline); });
    json.key("steps").object([&] {
      write_steps(json, run.snapshot.steps);
      json.field("checks", detail::check_steps(run.snapshot).checks);
    });
    json.key("throughput").object([&] { write_throughput(json, run.snapshot.throughput); });
    json.key("sections").objects(run.snapshot.sections, [&](const auto& entry) {
      write_section(json, entry.first, entry.second);
      write_spread(json, run, entry.first);
    });
    write_ranks(json, run);
    json.key("code").objects(run.code, [&](const SectionCode& code) {
      json.field("section", code.section);
      detail::write_frame(json, code);
    });
    json.text_or_null("why_no_stacks", run.why_no_stacks);
    write_run_operators(json, run);
    json.object_or_null("goodput", run.goodput, [&](const Goodput& goodput) {
      write_figures(json, detail::kGoodputFigures, goodput);
    });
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
