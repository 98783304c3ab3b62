#include "analysis/chores.hpp"

#include <algorithm>
#include <map>

#include "record/merge.hpp"

namespace stepwatch::detail {
namespace {

struct RankTimes {
  Chores chores;
  double waiting = 0;
  double longest_chore = 0;
};

bool is_chore(Stage stage) { return stage == Stage::eval || stage == Stage::checkpoint; }

RankTimes rank_times_of(const RunFile& file) {
  RankTimes times;
  for (const auto& [key, tally] : file.ledger.sections) {
    if (key.lane != kSteppingLane) continue;
    const Stage stage = stage_of(names_of(file.paths, key.path));
    const double seconds = to_seconds(tally.total_ns).count();
    if (stage == Stage::communication) times.waiting += seconds;
    if (!is_chore(stage)) continue;
    (stage == Stage::eval ? times.chores.evaluation : times.chores.checkpoints) += seconds;
    times.longest_chore = std::max(times.longest_chore, to_seconds(tally.max_ns).count());
  }
  for (const OpenSpans& open : file.status.value_or(Status()).open) {
    if (is_chore(stage_of(names_of(file.paths, open.path))))
      times.longest_chore = std::max(times.longest_chore, to_seconds(open.mean_age_ns).count());
  }
  return times;
}

// The steady steps of one rank, and the time round them.
struct RankPace {
  double steps = 0;
  double steady_ns = 0;
  double paused_ns = 0;
  double waiting_ns = 0;  // in steps
};

// Empty for a process that is no rank among others.
RankPace rank_pace_of(const RunFile& file) {
  if (!file.identity || !file.identity->process.rank || file.ledger.pace.run.steps == 0) return {};
  const StepRow& all = file.ledger.steps.sum;
  RankPace pace{.steps = static_cast<double>(file.ledger.pace.run.steps),
                .steady_ns = static_cast<double>(file.ledger.pace.run.wall_ns),
                .paused_ns = static_cast<double>(all.pause.ns)};
  for (const Share& share : all.split) {
    if (stage_of(names_of(file.paths, share.path)) == Stage::communication)
      pace.waiting_ns += static_cast<double>(share.ns);
  }
  return pace;
}

}  // namespace

std::vector<std::uint64_t> waits_for_pauses_ns(std::span<const ProcessReader* const> readers) {
  std::vector<RankPace> paces;
  std::map<std::size_t, RankPace> most_paused;  // by attempt
  for (const ProcessReader* reader : readers) {
    const RankPace& own = paces.emplace_back(rank_pace_of(reader->file()));
    RankPace& most = most_paused[reader->attempt()];
    if (own.paused_ns > most.paused_ns) most = own;
  }
  std::vector<std::uint64_t> waits(readers.size());
  for (std::size_t place = 0; place < readers.size(); ++place) {
    const RankPace& own = paces[place];
    const RankPace& most = most_paused[readers[place]->attempt()];
    if (own.steps == 0 || most.steps == 0) continue;
    // Ranks keep in step, so the wait shows in all three ways. Where one is missing, as after a
    // barrier between steps, the steps did not bear it.
    const double wait_ns =
        std::min({most.paused_ns - own.paused_ns, own.waiting_ns - most.waiting_ns,
                  own.steady_ns - (most.steady_ns * own.steps / most.steps)});
    waits[place] = static_cast<std::uint64_t>(std::clamp(wait_ns, 0.0, 1e19));
  }
  return waits;
}

void find_chores(std::span<Subject> subjects, std::span<const ProcessReader* const> readers) {
  std::vector<RankTimes> times;
  std::map<std::size_t, RankTimes> busiest;  // by attempt
  for (const ProcessReader* reader : readers) {
    const RankTimes& own = times.emplace_back(rank_times_of(reader->file()));
    RankTimes& most = busiest[reader->attempt()];
    if (own.chores.total() > most.chores.total()) most = own;
  }
  const std::vector<std::uint64_t> waits_ns = waits_for_pauses_ns(readers);
  for (std::size_t place = 0; place < subjects.size(); ++place) {
    subjects[place].waited_for_pauses = to_seconds(waits_ns[place]).count();
    const RankTimes& own = times[place];
    const RankTimes& most = busiest[readers[place]->attempt()];
    subjects[place].longest_chore_seconds = own.longest_chore;
    const Chores more{
        .evaluation = std::max(most.chores.evaluation - own.chores.evaluation, 0.0),
        .checkpoints = std::max(most.chores.checkpoints - own.chores.checkpoints, 0.0)};
    // Nobody waits for a checkpoint after the last step.
    const double share =
        std::clamp(ratio(own.waiting - most.waiting, more.total()).value_or(0), 0.0, 1.0);
    subjects[place].waited_for = {.evaluation = share * more.evaluation,
                                  .checkpoints = share * more.checkpoints};
  }
}

}  // namespace stepwatch::detail
