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

}  // namespace

void find_chores(std::span<Subject> subjects, std::span<const ProcessReader* const> readers) {
  std::vector<RankTimes> times;
  std::map<std::size_t, RankTimes> busiest;  // by attempt
  for (const ProcessReader* reader : readers) {
    const RankTimes& own = times.emplace_back(rank_times_of(reader->file()));
    RankTimes& most = busiest[reader->attempt()];
    if (own.chores.total() > most.chores.total()) most = own;
  }
  for (std::size_t place = 0; place < subjects.size(); ++place) {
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
