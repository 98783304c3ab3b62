#include "analysis/rank_race.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>

#include "record/merge.hpp"
#include "record/units.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostBlocks = 1024;  // the newest million steps
constexpr double kLeastLead = 0.05;        // of the step
constexpr double kLeastCost = 0.04;        // of the time of all steps
constexpr double kFewestLaps = 5;
constexpr double kLeastStreak = 64;  // steps waited for, less the others
constexpr std::size_t kMostStragglers = 4;

// The steps in which the others waited for one rank.
struct Record {
  double laps = 0;
  double busy = 0;
  double others_busy = 0;
  double work = 0;
  double others_work = 0;
  // A CUSUM of those steps against the rest finds where they began.
  double score = 0;
  double best_score = 0;
  double last_lap = 0;
  double start_lap = 0;
  std::uint64_t start = 0;
  std::uint64_t onset = 0;

  void add(const RankRace::Lap& lap, double lap_number, std::uint64_t step) {
    const double others = lap.ranks - 1;
    laps += 1;
    busy += lap.last_busy;
    others_busy += (lap.busy - lap.last_busy) / others;
    work += lap.last_work;
    others_work += (lap.work - lap.last_work) / others;
    score -= lap_number - std::exchange(last_lap, lap_number) - 1;
    if (score <= 0) {
      score = 0;
      start_lap = lap_number;
      start = step;
    }
    if (++score > best_score) {
      best_score = score;
      onset = start;
    }
  }
  [[nodiscard]] double lead() const { return busy - others_busy; }
  [[nodiscard]] double score_at(double lap_number) const { return score - (lap_number - last_lap); }
};

double lead_in(const RankRace::Lap& lap) {
  const double others = lap.ranks - 1;
  return lap.last_busy - ((lap.busy - lap.last_busy) / others);
}

bool others_waited(const RankRace::Lap& lap) {
  const double others = lap.ranks - 1;
  const double lead = lead_in(lap);
  const double longer_wait = ((lap.wait - lap.last_wait) / others) - lap.last_wait;
  return lead > kLeastLead * (lap.last_busy + lap.last_wait) && longer_wait > lead / 2;
}

// The steps from one on.
struct Standings {
  std::map<int, Record> records;
  std::optional<std::uint64_t> since;  // absent for the whole run
  double laps = 0;
  double seconds = 0;
  double waited_laps = 0;
  double all_leads = 0;
  double ranks = 2;

  void add(const RankRace::Lap& lap, std::uint64_t step) {
    laps += 1;
    seconds += (lap.busy + lap.wait) / static_cast<float>(lap.ranks);
    ranks = std::max<double>(ranks, lap.ranks);
    if (!others_waited(lap)) return;
    waited_laps += 1;
    all_leads += lead_in(lap);
    records[lap.last].add(lap, laps, step);
  }

  [[nodiscard]] bool is_straggler(const Record& record) const {
    // With noise, some rank is the last in every step.
    const double by_chance = (waited_laps - record.laps) / (ranks - 1);
    const bool stands_out = record.laps - by_chance > 3 * std::sqrt(by_chance) &&
                            record.lead() > 3 * (all_leads - record.lead()) / (ranks - 1);
    return stands_out && record.laps >= kFewestLaps && record.lead() >= kLeastCost * seconds;
  }
};

Attribution against_the_others(int rank, Subjects subjects) {
  MeanStep own;
  MeanStep others;
  std::array<double, 2> steps{};
  for (const Subject& subject : subjects)
    steps[subject.rank == rank ? 1 : 0] += static_cast<double>(subject.monitor->steady().count);
  if (steps[0] == 0 || steps[1] == 0) return {};
  for (const Subject& subject : subjects) {
    const StepRow& steady = subject.monitor->steady();
    const bool is_it = subject.rank == rank;
    (is_it ? own : others)
        .add(MeanStep(steady, *subject.paths),
             static_cast<double>(steady.count) / steps[is_it ? 1 : 0]);
  }
  return attribute(others, own, {.with_communication = false});
}

Finding describe_straggler(int rank, const Standings& standings, Subjects subjects) {
  const Record& record = standings.records.at(rank);
  const double slower = record.busy / std::max(record.others_busy, 1e-12);
  const auto more_work = ratio(record.work, record.others_work);
  const bool has_more_work = more_work && *more_work - 1 > std::max((slower - 1) / 3, 0.02);
  Finding finding{.kind = "straggler", .severity = Severity::warning, .message = {}};
  finding.message =
      (standings.since ? "Since step " + format_count(*standings.since) + ", the" : "The") +
      " other ranks wait for rank " + std::to_string(rank) + " in " +
      whole_percent(record.laps / standings.laps) + " of steps, by " +
      format_time(Seconds(record.lead() / record.laps)) + " each time; that is " +
      whole_percent(record.lead() / standings.seconds) + " of the job's time. ";
  if (has_more_work) {
    finding.cause = "more_work";
    finding.message +=
        "It has more work: " + format_factor(*more_work) +
        " that of the others. Balance the batches, as by sorting or packing sequences.";
  } else {
    // The sections' means are of the whole run, and say little about its end.
    const Attribution cause = standings.since ? Attribution() : against_the_others(rank, subjects);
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
  finding.evidence = {{"steps", record.laps},
                      {"share_of_steps", record.laps / standings.laps},
                      {"wait_s", record.lead() / record.laps},
                      {"lost_s", record.lead()}};
  if (more_work) finding.evidence["work_ratio"] = *more_work;
  return finding;
}

}  // namespace

void RankRace::add(int rank, std::size_t attempt, std::uint64_t first_step,
                   const StepFacts& facts) {
  if (facts.index < Monitor::kWarmupSteps) return;
  const std::pair key(attempt, facts.index / kBlockLaps);
  auto block = blocks_.find(key);
  if (block == blocks_.end()) {
    if (blocks_.size() == kMostBlocks && key < blocks_.begin()->first) return;
    if (blocks_.size() == kMostBlocks) blocks_.erase(blocks_.begin());
    block = blocks_.try_emplace(key).first;
    block->second.first_step = first_step + (key.second * kBlockLaps);
  }
  Lap& lap = block->second.laps[facts.index % kBlockLaps];
  // One rank's checkpoint holds the others up too, but does not make it a straggler.
  const auto busy = static_cast<float>(std::max(facts.own_seconds() - facts.wait, 0.0));
  const auto wait = static_cast<float>(facts.wait);
  const auto work = static_cast<float>(facts.work.measure == Measure::none ? 0 : facts.work.amount);
  if (lap.ranks++ == 0 || busy > lap.last_busy) {
    lap.last = rank;
    lap.last_busy = busy;
    lap.last_wait = wait;
    lap.last_work = work;
  }
  lap.busy += busy;
  lap.wait += wait;
  lap.work += work;
  lap.has_wait = lap.has_wait || facts.has_wait;
}

std::vector<Finding> RankRace::stragglers(Subjects subjects) const {
  const auto standings_from = [this](double first_lap) {
    Standings standings;
    double lap_number = 0;
    for (const auto& [key, block] : blocks_) {
      for (std::size_t at = 0; at < kBlockLaps; ++at) {
        const Lap& lap = block.laps[at];
        if (lap.ranks >= 2 && lap.has_wait && ++lap_number >= first_lap)
          standings.add(lap, block.first_step + at);
      }
    }
    return standings;
  };

  const Standings whole = standings_from(1);
  std::vector<Finding> found;
  for (const auto& [rank, record] : whole.records) {
    if (whole.is_straggler(record)) {
      found.push_back(describe_straggler(rank, whole, subjects));
    } else if (record.score_at(whole.laps) >= kLeastStreak) {
      // The steps before would dilute a rank that went bad late.
      Standings streak = standings_from(record.start_lap);
      streak.since = record.start;
      if (streak.is_straggler(streak.records.at(rank)))
        found.push_back(describe_straggler(rank, streak, subjects));
    }
  }
  std::ranges::stable_sort(found, std::greater(),
                           [](const Finding& each) { return each.evidence.at("lost_s"); });
  found.resize(std::min(found.size(), kMostStragglers));
  return found;
}

}  // namespace stepwatch::detail
