// Slowdowns, spikes and growing memory in words.
#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

Stage stage_blamed(const Attribution& cause) {
  return cause.singled_out ? cause.changes.front().stage : Stage::other;
}

std::string sections_and_sensors(const ExplainedSlowdown& slowdown) {
  const Attribution& cause = slowdown.cause;
  const std::string ranks = slowdown.ranks > 1 ? " on " + counted(slowdown.ranks, "rank") : "";
  const std::string whose = slowdown.stands_apart ? on_process(*slowdown.process) : ranks;
  const std::string sections =
      " " + describe(cause, whose,
                     slowdown.slowdown->shift.creeping ? ", on average since it began" : "");
  const std::string sensors = describe(slowdown.moved);
  if (cause.singled_out) return sections + (sensors.empty() ? "." : ", and " + sensors + ".");
  // How it is spread over sections says nothing once the code is known.
  const bool is_spread_told = slowdown.blame.code.causes.empty() || !whose.empty();
  return (is_spread_told ? sections + "." : "") +
         (sensors.empty() ? "" : " When the slowdown began, " + sensors + ".");
}

}  // namespace

Finding describe(const LevelShift& shift, std::uint64_t first_step) {
  Finding finding =
      make_finding(shift.creeping ? kFindings.creeping_slowdown : kFindings.sudden_slowdown, "");
  finding.onset_step = first_step + shift.onset;
  finding.ratio = shift.creeping && !shift.end ? shift.latest_ratio : shift.ratio;
  const std::string size = *finding.ratio < 2 ? whole_percent(*finding.ratio - 1) + " slower"
                                              : format_factor(*finding.ratio) + " as slow";
  const std::string onset =
      (shift.creeping ? "about step " : "step ") + format_count(*finding.onset_step);
  if (shift.end) {
    finding.end_step = first_step + *shift.end;
    finding.message = "Steps were " + size + " from " + onset + " to step " +
                      format_count(*finding.end_step) + ".";
  } else if (shift.creeping) {
    finding.message =
        "Steps have been slowing down gradually since " + onset + ", and are now " + size + ".";
  } else {
    finding.message = "Steps are " + size + " since " + onset + ".";
  }
  return finding;
}

Finding describe(const ExplainedSlowdown& slowdown) {
  const LevelShift& shift = slowdown.slowdown->shift;
  const DiagnosedProcess& process = *slowdown.process;
  const Attribution& cause = slowdown.cause;
  Finding finding = blaming(slowdown.blame, describe(shift, process.first_step));
  const bool has_more_work = slowdown.slowdown->scope == SlowdownScope::work;
  if (has_more_work) {
    finding.message += " They do more work for each sample.";
    finding.advice = kFindings.more_work.advice;
  }
  const bool is_device = !has_more_work && slowdown.device_share >= 0.75;
  if (is_device) {
    finding.message += " The device slowed.";
  } else if (slowdown.device_share && !has_more_work) {
    finding.message += slowdown.device_share <= 0.25 ? " The host slowed."
                                                     : " Both the device and the host slowed.";
  }
  finding.message += sections_and_sensors(slowdown);
  if (slowdown.slowdown->scope == SlowdownScope::input)
    finding.message += " Changes in the rest of the step are left out.";
  if (slowdown.slowdown->scope == SlowdownScope::rest)
    finding.message += " Slower data loading is reported separately.";

  const char* about_sensor = slowdown.moved.empty() || has_more_work
                                 ? nullptr
                                 : facts_of(slowdown.moved.front().sensor).advice;
  if (slowdown.waits_for_straggler) {
    const std::string rank = std::to_string(finding.rank.value_or(0));
    finding.message += " They wait for rank " + rank + ".";
    finding.advice = advice_of(kFindings.wait_for_straggler, rank);
  } else if (about_sensor != nullptr) {
    finding.advice = about_sensor;
  } else if (cause.singled_out) {
    finding.advice = advice_for(cause.changes.front().section, cause.changes.front().stage);
  } else if (is_device) {
    finding.advice = kFindings.device_slowdown.advice;
  } else if (!slowdown.device_share && slowdown.blame.code.causes.empty() && !has_more_work &&
             !slowdown.blame.operators) {
    finding.message += " The measurements point to no cause.";
  }

  finding.evidence = {{"before_s", slowdown.before_s},
                      {"after_s", slowdown.after_s},
                      {"lost_s", slowdown.slowdown->lost_seconds()}};
  if (slowdown.device_share) finding.evidence["device_share"] = *slowdown.device_share;
  if (finding.section) finding.evidence["section_share"] = cause.changes.front().share;
  for (const SensorMove& move : slowdown.moved) {
    finding.evidence[std::string(sensor_name(move.sensor)) + "_before"] = move.before;
    finding.evidence[std::string(sensor_name(move.sensor)) + "_after"] = move.after;
  }
  name_code(finding, slowdown.blame.code);
  if (about_sensor == nullptr || !finding.frames.empty())
    advise_on_code(finding, slowdown.blame.code, stage_blamed(cause));
  if (slowdown.blame.operators)
    name_operators(finding, *slowdown.blame.operators, about_sensor != nullptr);
  finding.message += trace_note(process, shift.onset, shift.onset);
  return finding;
}

Finding describe(const ExplainedSpikes& spikes) {
  const SpikeGroup& group = *spikes.group;
  const DiagnosedProcess& process = *spikes.process;
  const std::optional<std::uint64_t> period = period_of(group);
  const std::string how_often =
      period ? ", one every " + counted(*period, "step") : ", at irregular intervals";
  const Stage stage = group.cause.stage;
  const FindingType& periodic =
      stage == Stage::input ? kFindings.periodic_input_spikes : kFindings.periodic_spikes;
  const FindingType& type = period ? periodic : kFindings.irregular_spikes;
  const std::string place =
      group.singled_out ? " in " + place_name(group.cause.section) : " not tied to any one section";
  const std::string whose =
      spikes.stands_apart ? on_process(process) : " on " + counted(spikes.ranks, "rank");
  const std::uint64_t worst = process.first_step + group.worst;
  Finding finding = blaming(spikes.blame, make_finding(type, ""));
  finding.message =
      counted(group.count, "spike") + place + whose + (group.count == 1 ? "" : how_often) +
      ": step " + format_count(worst) + " took " + format_time(Seconds(group.worst_seconds)) +
      ", against a usual " + format_time(Seconds(group.usual_seconds)) +
      (group.count == 1 ? ". It cost " : ". They cost ") + format_percent(spikes.share) +
      " of the steps' time" + (process.is_live ? " so far." : ".");
  if (!spikes.is_costly) finding.severity = type.mild_severity;
  if (stage == Stage::communication && process.is_live) {
    finding.advice = kFindings.waiting_rank.advice;
    finding.message += " Another rank may have been evaluating, saving or slow.";
  } else if (group.singled_out && &type != &kFindings.periodic_input_spikes) {
    finding.advice = advice_for(group.cause.section, stage);
  }
  finding.onset_step = process.first_step + group.first;
  finding.end_step = process.first_step + group.latest.back() + 1;
  finding.ratio = ratio(group.worst_seconds, group.usual_seconds);
  finding.evidence = {{"count", static_cast<double>(group.count)},
                      {"worst_step", static_cast<double>(worst)},
                      {"worst_s", group.worst_seconds},
                      {"usual_s", group.usual_seconds},
                      {"lost_s", group.lost_seconds}};
  if (period) finding.evidence["period_steps"] = static_cast<double>(*period);
  name_code(finding, spikes.blame.code);
  // More workers do not shorten one slow batch.
  const bool is_one_batch = stage == Stage::input && (!finding.frames.empty() || period);
  advise_on_code(finding, spikes.blame.code, is_one_batch ? Stage::other : stage);
  finding.message += trace_note(process, group.first, group.latest.back());
  return finding;
}

Finding describe(const ExplainedGrowth& explained) {
  const Growth& growth = explained.growth;
  const bool on_host = growth.sensor == Sensor::resident;
  const double rate = (growth.to - growth.from) / growth.seconds;
  const std::uint64_t others = explained.processes - 1;
  Finding finding = make_finding(
      on_host ? kFindings.host_memory_growth : kFindings.device_memory_growth,
      (on_host ? "Resident memory" : "The GPU's memory") + on_process(*explained.process) +
          " keeps growing: from " + format_bytes(growth.from) + " to " + format_bytes(growth.to) +
          " in " + format_time(Seconds(growth.seconds)) + ", or " + format_bytes(rate * 3600) +
          " an hour" +
          (others > 0 ? ". It also grows in " + counted(others, "other process") + "." : "."));
  finding.evidence = {{"from_bytes", growth.from}, {"to_bytes", growth.to}, {"bytes_per_s", rate}};
  return blaming(explained.blame, finding);
}

}  // namespace stepwatch::detail
