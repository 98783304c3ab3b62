// Slowdowns in words, with what the ranks saw of each put together.
#include <algorithm>
#include <functional>
#include <limits>
#include <set>

#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/diagnosed_process.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostSlowdowns = 8;
constexpr std::uint64_t kSameOnset = 64;

struct Sighting {
  Sighting(const DiagnosedProcess& own_subject, const Slowdown& own_slowdown)
      : process(&own_subject),
        slowdown(&own_slowdown),
        before(slowdown->before, *process->paths),
        during(slowdown->during, *process->paths) {
    const AttributionOptions all{.scale = ratio(during.work, before.work).value_or(1)};
    if (slowdown->scope != Scope::whole) hold_other_stages(all.scale);
    cause = attribute(before, during, all);
    own_rise = attribute(before, during, {.scale = all.scale, .with_communication = false}).rise;
  }

  // Those that the slowdown does not stand for are as they were before it.
  void hold_other_stages(double scale) {
    const bool is_input = slowdown->scope == Scope::input;
    for (auto& [key, part] : during.host) {
      if ((part.stage == Stage::input) == is_input) continue;
      const auto earlier = before.host.find(key);
      const double held = earlier == before.host.end() ? 0 : scale * earlier->second.seconds;
      if (key.size() <= 1) during.seconds += held - part.seconds;
      part.seconds = held;
    }
    if (is_input) before.device = during.device = {};
  }

  [[nodiscard]] std::uint64_t onset() const { return process->first_step + slowdown->shift.onset; }
  [[nodiscard]] std::uint64_t end() const {
    return slowdown->shift.end
               ? process->first_step + *slowdown->shift.end
               : process->first_step + slowdown->during.index + slowdown->during.count;
  }
  [[nodiscard]] std::vector<SensorMove> moved() const {
    if (slowdown->moved) return *slowdown->moved;
    const auto until =
        slowdown->shift.end ? slowdown->end_ns() : std::numeric_limits<std::uint64_t>::max();
    return process->monitor->sensors().moved(slowdown->onset_ns, until);
  }

  const DiagnosedProcess* process;
  const Slowdown* slowdown;
  MeanStep before;
  MeanStep during;
  Attribution cause;
  double own_rise = 0;  // without its wait for others
};

using Cluster = std::vector<Sighting>;

std::vector<Cluster> clusters_of(DiagnosedProcesses processes) {
  std::vector<Sighting> all;
  for (const DiagnosedProcess& process : processes) {
    for (const Slowdown& slowdown : process.incidents.slowdowns)
      all.emplace_back(process, slowdown);
  }
  std::ranges::stable_sort(all, {}, &Sighting::onset);
  std::vector<Cluster> clusters;
  std::set<const DiagnosedProcess*> in_last;
  for (Sighting& sighting : all) {
    const bool joins = !clusters.empty() && sighting.process->rank &&
                       sighting.onset() < std::max(clusters.back().front().end(),
                                                   clusters.back().front().onset() + kSameOnset) &&
                       !in_last.contains(sighting.process);
    if (!joins) in_last.clear();
    in_last.insert(sighting.process);
    (joins ? clusters.back() : clusters.emplace_back()).push_back(std::move(sighting));
  }
  return clusters;
}

// Whether the first rank's own work slowed far more than that of most.
bool stands_apart(const Cluster& cluster, std::size_t processes) {
  const Sighting& first = cluster.front();
  if (first.own_rise < first.cause.rise / 2) return false;
  const std::size_t middle = std::max<std::size_t>(processes / 2, 1);
  if (middle < cluster.size()) return cluster[middle].own_rise < first.own_rise / 2;
  // Ranks that wait for each other all slow down. Noise hid it from the others, whose own work may
  // have grown just as much.
  const bool in_lockstep = processes > 1 && first.before.seconds_in(Stage::communication) > 0;
  return !in_lockstep || first.cause.singled_out || !first.moved().empty();
}

const Finding* straggler_during(const Sighting& sighting, std::span<const Finding> stragglers) {
  const auto found = std::ranges::find_if(stragglers, [&](const Finding& straggler) {
    return straggler.onset_step.value_or(0) < sighting.end();
  });
  return found == stragglers.end() ? nullptr : &*found;
}

Finding describe_cluster(Cluster& cluster, std::size_t processes,
                         std::span<const Finding> stragglers) {
  std::ranges::stable_sort(cluster, std::greater(), &Sighting::own_rise);
  const Sighting& lead = cluster.front();
  const DiagnosedProcess& process = *lead.process;
  const Attribution& cause = lead.cause;
  const bool apart = stands_apart(cluster, processes);
  Finding finding = describe(lead.slowdown->shift, process.first_step);
  finding.section = cause.section();
  if (apart) finding.rank = process.rank;

  const std::string whose = cluster.size() > 1 ? " on " + counted(cluster.size(), "rank") : "";
  finding.message += " " + describe(cause, apart ? process.where() : whose);
  const std::vector<SensorMove> moves = lead.moved();
  if (!moves.empty())
    finding.message += (cause.singled_out ? ", and " : ". At its onset ") + describe_moves(moves);
  finding.message += '.';
  if (lead.slowdown->scope == Scope::input)
    finding.message += " Changes in the rest of the step are left out.";
  if (lead.slowdown->scope == Scope::rest) finding.message += " Slower input has its own finding.";

  const bool waits = cause.singles_out(Stage::communication);
  const Finding* straggler = waits ? straggler_during(lead, stragglers) : nullptr;
  if (straggler != nullptr) {
    finding.rank = straggler->rank;
    finding.message += " They wait for rank " + std::to_string(straggler->rank.value_or(0)) + ".";
  } else if (const char* advice = advice_for(moves)) {
    finding.message.append(" ").append(advice);
  } else if (cause.singled_out) {
    finding.message += " " + advice_for(cause.changes.front());
  } else {
    finding.message +=
        " The evidence singles out no cause: check what else began on the host at that step.";
  }
  finding.message += process.trace_note(lead.slowdown->shift.onset, lead.slowdown->shift.onset);

  finding.evidence["before_s"] = lead.before.own_seconds();
  finding.evidence["after_s"] = lead.during.own_seconds();
  finding.evidence["lost_s"] = lead.slowdown->lost_seconds();
  if (finding.section) finding.evidence["section_share"] = cause.changes.front().share;
  for (const SensorMove& move : moves) {
    finding.evidence[std::string(sensor_name(move.sensor)) + "_before"] = move.before;
    finding.evidence[std::string(sensor_name(move.sensor)) + "_after"] = move.after;
  }
  return finding;
}

}  // namespace

Finding describe(const Shift& shift, std::uint64_t first_step) {
  Finding finding{.kind = "slowdown", .severity = Severity::warning, .message = {}};
  finding.onset_step = first_step + shift.onset;
  finding.ratio = shift.creeping && !shift.end ? shift.latest_ratio : shift.ratio;
  finding.cause = shift.creeping ? "creeping" : "sudden";
  const std::string size = *finding.ratio < 2 ? whole_percent(*finding.ratio - 1) + " slower"
                                              : format_factor(*finding.ratio) + " as slow";
  const std::string onset =
      (shift.creeping ? "about step " : "step ") + format_count(*finding.onset_step);
  if (shift.end) {
    finding.end_step = first_step + *shift.end;
    finding.message = "Steps were " + size + " from " + onset + " to step " +
                      format_count(*finding.end_step) + ".";
  } else if (shift.creeping) {
    finding.message = "Steps have crept up since " + onset + ", and are now " + size + ".";
  } else {
    finding.message = "Steps are " + size + " since " + onset + ".";
  }
  return finding;
}

std::vector<Finding> slowdown_findings(DiagnosedProcesses processes,
                                       std::span<const Finding> stragglers) {
  const std::size_t ranks = side_by_side(processes);
  std::vector<Finding> found;
  for (Cluster& cluster : clusters_of(processes))
    found.push_back(describe_cluster(cluster, ranks, stragglers));
  if (found.size() <= kMostSlowdowns) return found;
  // One that goes on comes before any that is over.
  std::ranges::stable_sort(found, std::greater(), [](const Finding& each) {
    return std::pair(!each.end_step, each.evidence.at("lost_s"));
  });
  const std::size_t left_out = found.size() - kMostSlowdowns;
  found.resize(kMostSlowdowns);
  std::ranges::stable_sort(found, {}, &Finding::onset_step);
  found.back().message += " Left out: " + counted(left_out, "smaller slowdown") + ".";
  return found;
}

}  // namespace stepwatch::detail
