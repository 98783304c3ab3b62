// What accounts for each thing that was detected, as plain data that wording/ puts into words.
// What several ranks saw of one incident is one explanation, about the rank where it arose.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "diagnosis/detect/stragglers.hpp"
#include "diagnosis/diagnosed_process.hpp"
#include "diagnosis/explain/blamed_code.hpp"
#include "diagnosis/explain/operator_causes.hpp"

namespace stepwatch::detail {

// What a finding points at. Every explanation has one.
struct Blame {
  std::optional<Path> section;
  std::optional<int> rank;
  BlamedCode code{};
  std::optional<BlamedOperators> operators{};
  std::vector<int> ranks{};  // in place of `rank`, where there may be several
};

struct ExplainedSlowdown {
  Blame blame;
  const DiagnosedProcess* process = nullptr;  // whose own work slowed most
  const Slowdown* slowdown = nullptr;
  std::size_t ranks = 1;      // that saw it
  bool stands_apart = false;  // from most other ranks
  bool waits_for_straggler = false;
  Attribution cause;
  std::vector<SensorMove> moved;
  double before_s = 0;
  double after_s = 0;
  std::optional<double> device_share;  // of the rise; the rest is the host's
};

struct ExplainedSpikes {
  Blame blame;
  const DiagnosedProcess* process = nullptr;  // that lost most
  const SpikeGroup* group = nullptr;
  std::size_t ranks = 1;
  bool stands_apart = false;
  double share = 0;  // of the steps' time
  bool is_costly = false;
};

struct StalledProcess {
  const DiagnosedProcess* process = nullptr;
  const Stall* stall = nullptr;

  [[nodiscard]] std::uint64_t step() const { return process->first_step + stall->step; }
  [[nodiscard]] bool waits() const;  // for other ranks
};
using StalledProcesses = std::vector<StalledProcess>;

// Threads, or workers, that stand at one line.
struct StuckThreads {
  ThreadRole role = ThreadRole::other;
  Activity activity = Activity::blocked;
  bool is_idle = false;
  bool has_gil = false;
  Hotspot hotspot;
  std::vector<CodeLine> callers;  // the user's, outwards
  double seconds = 0;             // of which the hotspot's are a part
  std::vector<std::string> names;
};

// A section in which a host waits for other ranks, or one inside such a section.
bool is_wait_for_ranks(const Path& section);

struct ExplainedHang;

struct ExplainedStall {
  Blame blame;
  const FindingType* type = nullptr;
  StalledProcesses all;
  StalledProcess lead;  // one that holds the others up, if any does
  double seconds = 0;
  bool is_over = false;
  const DiagnosedProcess* absent = nullptr;  // the one that was stopped, or is lost
  // The lead's, and the loop's thread of ranks that stand somewhere else.
  std::vector<std::pair<const DiagnosedProcess*, std::vector<StuckThreads>>> stacks;
  // Where the ranks' collectives give the verdict. Then there may be no `lead`, and no `type`.
  std::shared_ptr<const ExplainedHang> hang;
};

// The pipeline stages, and the hosts, of which some ranks are all the ranks.
struct RankGroup {
  std::vector<std::size_t> stages;
  std::size_t stage_count = 0;
  std::vector<std::string> hosts;
};

struct ExplainedStraggler {
  Blame blame;
  const FindingType* type = nullptr;
  Straggler straggler;
  Attribution cause;   // against the other ranks, or the last rank's against its usual step
  double saved_s = 0;  // by evening it out
  RankGroup group{};   // its ranks', or those of `heavier`
  // Where it is a different rank in each step: how much a rank's time varies, and a large group
  // that takes longer throughout, but costs less than that.
  double variation = 0;
  std::optional<Straggler> heavier{};
  bool waits_for_core = false;  // more than the other ranks do
};

enum class StragglerCheck : std::uint8_t { too_few_steps, too_short_on_cpu, done };

struct Stragglers {
  std::vector<ExplainedStraggler> found;
  StragglerCheck check = StragglerCheck::too_few_steps;
  bool is_pipeline = false;
  double uneven_wait_s = 0;  // as in DetectedStragglers
};

struct ExplainedGrowth {
  Blame blame;
  const DiagnosedProcess* process = nullptr;  // that grew most
  Growth growth;
  std::uint64_t processes = 0;
};

struct Bottleneck {
  Blame blame;
  const FindingType* type = nullptr;
  double share = 0;  // of the time, which removing it would save
  Path place;        // the section or gap with most of it; empty where that says nothing
  // Of the positions that are padding, of the device's time that is idle, busy or outside timed
  // work, of all gaps, or of a pipeline's bubble.
  std::optional<double> other_share{};
  bool is_beside_straggler = false;  // so it is only the wait that the last rank has too
  // Where the host waits, or may wait, for the device, so that this time cannot be hidden.
  std::optional<Path> wait{};
  bool is_from_kernels = false;  // a profile of them has measured it, and `other_share` is idle
  // Where one step has most of the time, the share is of the others, which take this long.
  std::optional<double> step_without_one_off_s{};
  std::optional<Pipeline> pipeline{};  // whose bubble it is
  double part_of_loop = 1;             // of the time that `share` is of
  double share_in_evaluation = 0;      // of the loop's time, which the same fix may save too

  [[nodiscard]] double share_of_loop() const {
    return std::min((share * part_of_loop) + share_in_evaluation, 1.0);
  }
};

inline Bottleneck& add_bottleneck(std::vector<Bottleneck>& found, const FindingType& type,
                                  double share, const Path& place) {
  Bottleneck& added = found.emplace_back();
  added.blame.section = if_section(place);
  added.type = &type;
  added.share = share;
  added.place = place;
  return added;
}

inline constexpr std::uint64_t kFewestForAllClear = 10;  // steady steps

struct Bottlenecks {
  std::vector<Bottleneck> found;  // the largest first
  double step_s = 0;
  bool is_conclusive = false;           // there are enough steps for none to mean health
  std::optional<double> device_busy{};  // its share of steps that are on its timeline
  double device_unseen = 0;  // of that share, what it may have been idle for all the same
  bool has_ranks = false;
  StragglerCheck straggler_check = StragglerCheck::too_few_steps;
};

std::vector<ExplainedSlowdown> explain_slowdowns(DiagnosedProcesses processes,
                                                 const Stragglers& stragglers);
std::vector<ExplainedSpikes> explain_spikes(DiagnosedProcesses processes);
std::vector<ExplainedStall> explain_stalls(DiagnosedProcesses processes);
Stragglers explain_stragglers(DiagnosedProcesses processes);
std::vector<ExplainedGrowth> explain_memory_growth(DiagnosedProcesses processes);
// `snapshot` covers the same steps.
Bottlenecks find_bottlenecks(DiagnosedProcesses processes, const Snapshot& snapshot,
                             const Stragglers& stragglers);

// For a program that does not train. `between_steps_s` is for each step.
void add_model_bottleneck(const Snapshot& snapshot, double between_steps_s, Bottlenecks& found);

// Groups what each process saw by incident. `joins` is asked of a group's first and a later one.
template <class Seen, class Joins>
std::vector<std::vector<Seen>> group_across_ranks(std::vector<Seen> all, Joins joins) {
  std::ranges::stable_sort(all, {}, &Seen::step);
  std::vector<std::vector<Seen>> groups;
  std::set<const DiagnosedProcess*> in_last;
  for (Seen& one : all) {
    if (groups.empty() || !one.process->rank || in_last.contains(one.process) ||
        !joins(groups.back().front(), one)) {
      groups.emplace_back();
      in_last.clear();
    }
    in_last.insert(one.process);
    groups.back().push_back(std::move(one));
  }
  return groups;
}

}  // namespace stepwatch::detail
