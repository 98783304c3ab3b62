#include "diagnosis/detect/stragglers.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "base/sums.hpp"
#include "base/units.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostBlocks = 1024;  // the newest million steps
constexpr double kLeastLead = 0.05;        // of the step
constexpr double kLeastCost = 0.04;        // of the time of all steps
constexpr double kFewestSteps = 5;
constexpr double kLeastStreak = 64;  // steps waited for, less the others
constexpr std::size_t kMostStragglers = 4;

// The steps in which the others waited for one rank.
struct Record {
  double joint_steps = 0;
  double busy = 0;
  double others_busy = 0;
  double work = 0;
  double others_work = 0;
  // A CUSUM of those steps against the rest finds where they began.
  double score = 0;
  double best_score = 0;
  double last_joint = 0;
  double start_lap = 0;
  std::uint64_t start = 0;
  std::uint64_t onset = 0;

  void add(const StragglerDetector::StepOfAllRanks& joint, double joint_number,
           std::uint64_t step) {
    const double others = joint.ranks - 1;
    joint_steps += 1;
    busy += joint.last_busy;
    others_busy += (joint.busy - joint.last_busy) / others;
    work += joint.last_work;
    others_work += (joint.work - joint.last_work) / others;
    score -= joint_number - std::exchange(last_joint, joint_number) - 1;
    if (score <= 0) {
      score = 0;
      start_lap = joint_number;
      start = step;
    }
    if (++score > best_score) {
      best_score = score;
      onset = start;
    }
  }
  [[nodiscard]] double lead() const { return busy - others_busy; }
  [[nodiscard]] double score_at(double joint_number) const {
    return score - (joint_number - last_joint);
  }
};

double lead_in(const StragglerDetector::StepOfAllRanks& joint) {
  const double others = joint.ranks - 1;
  return joint.last_busy - ((joint.busy - joint.last_busy) / others);
}

bool others_waited(const StragglerDetector::StepOfAllRanks& joint) {
  const double others = joint.ranks - 1;
  const double lead = lead_in(joint);
  const double longer_wait = ((joint.wait - joint.last_wait) / others) - joint.last_wait;
  return lead > kLeastLead * (joint.last_busy + joint.last_wait) && longer_wait > lead / 2;
}

// The steps from one on.
struct Standings {
  std::map<int, Record> records;
  std::optional<std::uint64_t> since;  // absent for the whole run
  double joint_steps = 0;
  double seconds = 0;
  double waited_steps = 0;
  double all_leads = 0;
  double ranks = 2;

  void add(const StragglerDetector::StepOfAllRanks& joint, std::uint64_t step) {
    joint_steps += 1;
    seconds += (joint.busy + joint.wait) / static_cast<float>(joint.ranks);
    ranks = std::max<double>(ranks, joint.ranks);
    if (!others_waited(joint)) return;
    waited_steps += 1;
    all_leads += lead_in(joint);
    records[joint.last].add(joint, joint_steps, step);
  }

  [[nodiscard]] bool is_straggler(const Record& record) const {
    // With noise, some rank is the last in every step.
    const double by_chance = (waited_steps - record.joint_steps) / (ranks - 1);
    const bool stands_out = record.joint_steps - by_chance > 3 * std::sqrt(by_chance) &&
                            record.lead() > 3 * (all_leads - record.lead()) / (ranks - 1);
    return stands_out && record.joint_steps >= kFewestSteps &&
           record.lead() >= kLeastCost * seconds;
  }
};

Attribution against_the_others(int rank, DiagnosedProcesses processes) {
  MeanStep own;
  MeanStep others;
  std::array<double, 2> steps{};
  for (const DiagnosedProcess& process : processes)
    steps[process.rank == rank ? 1 : 0] += static_cast<double>(process.monitor->steady().count);
  if (steps[0] == 0 || steps[1] == 0) return {};
  for (const DiagnosedProcess& process : processes) {
    const StepRow& steady = process.monitor->steady();
    const bool is_it = process.rank == rank;
    (is_it ? own : others)
        .add(MeanStep(steady, *process.paths),
             static_cast<double>(steady.count) / steps[is_it ? 1 : 0]);
  }
  return attribute(others, own, {.with_communication = false});
}

Finding describe_straggler(int rank, const Standings& standings, DiagnosedProcesses processes) {
  const Record& record = standings.records.at(rank);
  const double slower = record.busy / std::max(record.others_busy, 1e-12);
  const auto more_work = ratio(record.work, record.others_work);
  const bool has_more_work = more_work && *more_work - 1 > std::max((slower - 1) / 3, 0.02);
  Finding finding{.kind = "straggler", .severity = Severity::warning, .message = {}};
  finding.message =
      (standings.since ? "Since step " + format_count(*standings.since) + ", the" : "The") +
      " other ranks wait for rank " + std::to_string(rank) + " in " +
      whole_percent(record.joint_steps / standings.joint_steps) + " of steps, by " +
      format_time(Seconds(record.lead() / record.joint_steps)) + " each time; that is " +
      whole_percent(record.lead() / standings.seconds) + " of the job's time. ";
  if (has_more_work) {
    finding.cause = "more_work";
    finding.message +=
        "It has more work: " + format_factor(*more_work) +
        " that of the others. Balance the batches, as by sorting or packing sequences.";
  } else {
    // The sections' means are of the whole run, and say little about its end.
    const Attribution cause = standings.since ? Attribution() : against_the_others(rank, processes);
    finding.cause = more_work ? "slower" : "";
    finding.section = cause.section();
    finding.message +=
        std::string(more_work ? "It is slower at the same work. "
                              : "With no work recorded, it may have more or be slower. ") +
        (standings.since ? "" : describe(cause, "") + ". ") +
        (cause.singled_out && cause.changes.front().stage != Stage::other
             ? advice_for(cause.changes.front())
             : "Check its device and host, or swap it with another's.");
  }
  finding.rank = rank;
  finding.onset_step = record.onset;
  finding.ratio = slower;
  finding.evidence = {{"steps", record.joint_steps},
                      {"share_of_steps", record.joint_steps / standings.joint_steps},
                      {"wait_s", record.lead() / record.joint_steps},
                      {"lost_s", record.lead()}};
  if (more_work) finding.evidence["work_ratio"] = *more_work;
  return finding;
}

}  // namespace

void StragglerDetector::add(int rank, std::size_t attempt, std::uint64_t first_step,
                            const StepFacts& facts) {
  if (facts.index < Monitor::kWarmupSteps) return;
  const std::pair key(attempt, facts.index / kBlockSteps);
  auto block = blocks_.find(key);
  if (block == blocks_.end()) {
    if (blocks_.size() == kMostBlocks && key < blocks_.begin()->first) return;
    if (blocks_.size() == kMostBlocks) blocks_.erase(blocks_.begin());
    block = blocks_.try_emplace(key).first;
    block->second.first_step = first_step + (key.second * kBlockSteps);
  }
  StepOfAllRanks& joint = block->second.steps[facts.index % kBlockSteps];
  // One rank's checkpoint holds the others up too, but does not make it a straggler.
  const auto busy = static_cast<float>(std::max(facts.own_seconds() - facts.wait, 0.0));
  const auto wait = static_cast<float>(facts.wait);
  const auto work = static_cast<float>(facts.work.measure == Measure::none ? 0 : facts.work.amount);
  if (joint.ranks++ == 0 || busy > joint.last_busy) {
    joint.last = rank;
    joint.last_busy = busy;
    joint.last_wait = wait;
    joint.last_work = work;
  }
  joint.busy += busy;
  joint.wait += wait;
  joint.work += work;
  joint.has_wait = joint.has_wait || facts.has_wait;
}

std::vector<Finding> StragglerDetector::findings(DiagnosedProcesses processes) const {
  const auto standings_from = [this](double first_joint) {
    Standings standings;
    double joint_number = 0;
    for (const auto& [key, block] : blocks_) {
      for (std::size_t at = 0; at < kBlockSteps; ++at) {
        const StepOfAllRanks& joint = block.steps[at];
        if (joint.ranks >= 2 && joint.has_wait && ++joint_number >= first_joint)
          standings.add(joint, block.first_step + at);
      }
    }
    return standings;
  };

  const Standings whole = standings_from(1);
  std::vector<Finding> found;
  for (const auto& [rank, record] : whole.records) {
    if (whole.is_straggler(record)) {
      found.push_back(describe_straggler(rank, whole, processes));
    } else if (record.score_at(whole.joint_steps) >= kLeastStreak) {
      // The steps before would dilute a rank that went bad late.
      Standings streak = standings_from(record.start_lap);
      streak.since = record.start;
      if (streak.is_straggler(streak.records.at(rank)))
        found.push_back(describe_straggler(rank, streak, processes));
    }
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const Finding& each) { return each.evidence.at("lost_s"); });
  found.resize(std::min(found.size(), kMostStragglers));
  return found;
}

}  // namespace stepwatch::detail
