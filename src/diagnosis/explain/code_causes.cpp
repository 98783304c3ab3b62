#include "diagnosis/explain/code_causes.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kMostOfAStep = 0.7;
// A thread that waits for a core does so wherever it happens to be.
constexpr double kBeyondABusyHost = 1.25;

MomentFilter both(MomentFilter one, MomentFilter other) {
  return [one = std::move(one), other = std::move(other)](const StackSample& sample) {
    return one(sample) && other(sample);
  };
}

MomentFilter outside_stalls(const DiagnosedProcess& process) {
  return [&process](const StackSample& sample) {
    const std::vector<Stall>& stalls = process.incidents.stalls;
    return std::ranges::find(stalls, sample.step, &Stall::step) == stalls.end();
  };
}

// Whether no section that the loop has open is of such a stage.
template <class IsLeftOut>
MomentFilter outside_stages(const DiagnosedProcess& process, IsLeftOut is_left_out) {
  const PathList& paths = *process.paths;
  std::vector<bool> is_in_one(paths.size(), false);
  for (PathId id = kRootPath + 1; id < paths.size(); ++id)
    is_in_one[id] = is_in_one[paths[id].parent] || is_left_out(stage_by_name(paths[id].name));
  return [is_in_one = std::move(is_in_one)](const StackSample& sample) {
    const PathId section = sample.threads.front().section;
    return section >= is_in_one.size() || !is_in_one[section];
  };
}

struct StepSpan {
  std::uint64_t first = 0;
  std::uint64_t end = 0;

  [[nodiscard]] double count() const { return static_cast<double>(minus_or_zero(end, first)); }
  bool operator()(const StackSample& sample) const {
    return sample.step >= first && sample.step < end;
  }
};

// The usual steps, and the slow ones.
std::pair<StepSpan, StepSpan> steps_to_compare(const ExplainedSlowdown& explained) {
  const Slowdown& slowdown = *explained.slowdown;
  const Detectors& detectors = *explained.process->detectors;
  StepSpan usual{.first = detectors.first_after_warmup(), .end = slowdown.shift.onset};
  StepSpan slow{.first = usual.end, .end = slowdown.shift.end.value_or(detectors.step_count())};
  for (const Slowdown& other : explained.process->incidents.slowdowns) {
    if (other.scope != slowdown.scope) continue;
    const std::uint64_t last_change = other.shift.end < usual.end
                                          ? other.shift.end.value_or(other.shift.onset)
                                          : other.shift.onset;
    if (other.shift.onset < usual.end) usual.first = std::max(usual.first, last_change);
    if (other.shift.onset > slow.first) slow.end = std::min(slow.end, other.shift.onset);
  }
  if (slowdown.shift.creeping) {  // which may have begun with the first step
    const std::uint64_t quarter = minus_or_zero(slow.end, slow.first) / 4;
    usual.end += quarter;
    slow.first += 2 * quarter;
  }
  return {usual, slow};
}

MomentFilter anywhere() {
  return [](const StackSample& /*sample*/) { return true; };
}

MomentFilter while_busy(const DiagnosedProcess& process) {
  const auto waits = [](Stage stage) { return stage == Stage::communication; };
  return both(in_steady_steps(process), outside_stages(process, waits));
}

// A rank's host waits longer for its device when that is slower, which is no fault of the code.
bool stacks_show(const Attribution& cause, const DiagnosedProcess& process) {
  return !process.steady().is_on_timeline() || cause.singles_out(Stage::input) ||
         cause.singles_out(Stage::gc);
}

}  // namespace

MomentFilter in_steady_steps(const DiagnosedProcess& process) {
  const auto after_warmup = [&process](const StackSample& sample) {
    return process.detectors->is_after_warmup(sample);
  };
  return both(after_warmup,
              both(outside_stalls(process), outside_stages(process, interrupts_training)));
}

BlamedCode code_of(const ExplainedSlowdown& slowdown) {
  // The host's stacks would show only where it waits for the device.
  if (slowdown.device_share > 0.25 || slowdown.cause.on_device || slowdown.waits_for_straggler)
    return {};
  const DiagnosedProcess& process = *slowdown.process;
  const auto [usual, slow] = steps_to_compare(slowdown);
  const double more_work = ratio(MeanStep(slowdown.slowdown->during, *process.paths).work,
                                 MeanStep(slowdown.slowdown->before, *process.paths).work)
                               .value_or(1);
  const bool has_place = slowdown.cause.singled_out;
  const MomentFilter counts =
      both(in_steady_steps(process),
           has_place ? in_place(process, slowdown.cause.changes.front().section) : anywhere());
  TimeByLine by_line;
  by_line.add(process, both(slow, counts), 1 / slow.count());
  by_line.add(process, both(usual, counts), -more_work / usual.count());
  const bool lost_its_core = std::ranges::any_of(slowdown.moved, [](const SensorMove& move) {
    return move.sensor == Sensor::cpu_wait || move.sensor == Sensor::steal ||
           move.sensor == Sensor::throttled;
  });
  // A section that is most of the step has most of any rise, and so says nothing by standing out.
  const bool is_small_part =
      has_place && slowdown.cause.changes.front().before < kMostOfAStep * slowdown.before_s;
  if (is_small_part && (!lost_its_core || slowdown.slowdown->shift.ratio >= kBeyondABusyHost))
    return by_line.blame();
  return by_line.blame_beyond_the_rest(has_place && !lost_its_core);
}

BlamedCode code_of(const ExplainedSpikes& spikes) {
  const DiagnosedProcess& process = *spikes.process;
  const SpikeGroup& group = *spikes.group;
  const MomentFilter in_spike = [&](const StackSample& sample) {
    // Where old steps were merged, only the group knows its steps.
    return sample.in_spike || sample.step == group.worst ||
           std::ranges::find(group.latest, sample.step) != group.latest.end();
  };
  const MomentFilter in_usual_step = both(in_steady_steps(process), std::not_fn(in_spike));
  MomentFilter counts = group.singled_out ? in_place(process, group.cause.section) : anywhere();
  double spike_count = 0;
  for (const auto& [key, other] : process.incidents.spikes) {
    spike_count += static_cast<double>(other.count);
    if (!group.singled_out && other.singled_out)
      counts = both(counts, std::not_fn(in_place(process, other.cause.section)));
  }
  TimeByLine by_line;
  by_line.add(process, both(in_spike, counts));
  by_line.add(process, both(in_usual_step, counts),
              -spike_count * group.usual_seconds / seconds_in(process, in_usual_step));
  if (group.singled_out && group.cause.before < kMostOfAStep * group.usual_seconds)
    return by_line.blame();
  return by_line.blame_beyond_the_rest();
}

BlamedCode code_of(const ExplainedStraggler& straggler, DiagnosedProcesses processes) {
  const auto is_it = [&](const DiagnosedProcess& process) {
    return straggler.straggler.includes(process.rank);
  };
  const auto steps_of = [&](const DiagnosedProcess& process) {
    const std::uint64_t first =
        minus_or_zero(straggler.straggler.since.value_or(0), process.first_step);
    return StepSpan{.first = std::max(first, process.detectors->first_after_warmup()),
                    .end = process.detectors->step_count()};
  };
  std::array<double, 2> steps{};
  for (const DiagnosedProcess& process : processes) {
    if (is_it(process) && !stacks_show(straggler.cause, process)) return {};
    if (!process.detectors->stacks().samples.empty())
      steps[is_it(process) ? 1 : 0] += steps_of(process).count();
  }
  if (steps[0] == 0) return {};
  TimeByLine by_line;
  for (const DiagnosedProcess& process : processes) {
    if (process.detectors->stacks().samples.empty()) continue;
    by_line.add(process, both(steps_of(process), while_busy(process)),
                is_it(process) ? 1 / steps[1] : -1 / steps[0]);
  }
  return by_line.blame_beyond_the_rest();
}

BlamedCode code_of(const VaryingStraggler& straggler) {
  std::array<double, 2> steps{};  // the others, and those in which a process was the last
  for (const auto& [process, late] : straggler.late_steps) {
    if (!stacks_show(straggler.cause, *process)) return {};
    if (process->detectors->stacks().samples.empty()) continue;
    steps[0] += static_cast<double>(minus_or_zero(process->steady().count, late.size()));
    steps[1] += static_cast<double>(late.size());
  }
  TimeByLine by_line;
  for (const auto& [process, late] : straggler.late_steps) {
    if (process->detectors->stacks().samples.empty()) continue;
    const MomentFilter is_late = [&own = late](const StackSample& sample) {
      return sample.step && std::ranges::binary_search(own, *sample.step);
    };
    by_line.add(*process, both(is_late, while_busy(*process)), 1 / steps[1]);
    by_line.add(*process, both(std::not_fn(is_late), while_busy(*process)), -1 / steps[0]);
  }
  return by_line.blame_beyond_the_rest();
}

BlamedCode code_of(const Bottleneck& bottleneck, DiagnosedProcesses processes) {
  const auto is = [&](const FindingType& type) { return bottleneck.type == &type; };
  if (is(kFindings.padding) || is(kFindings.host) || is(kFindings.launch) ||
      is(kFindings.unseen_idle) || is(kFindings.uneven_ranks))
    return {};
  const bool is_between_steps =
      is(kFindings.evaluation) || is(kFindings.checkpoints) || is(kFindings.between_steps);
  TimeByLine by_line;
  for (const DiagnosedProcess& process : processes) {
    const auto in_loop = [&](const StackSample& sample) {
      return process.detectors->is_in_loop(sample);
    };
    const auto is_no_one_off = [&](const StackSample& sample) {
      return !bottleneck.step_without_one_off_s || sample.step != process.steady().slowest_index;
    };
    by_line.add(process,
                both(in_place(process, bottleneck.blame.section.value_or(bottleneck.place)),
                     is_between_steps ? in_loop : both(in_steady_steps(process), is_no_one_off)));
  }
  BlamedCode code = by_line.blame();
  code.cores = core_use_of(processes.front(), processes);
  return code;
}

}  // namespace stepwatch::detail
