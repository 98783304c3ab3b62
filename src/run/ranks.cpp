#include "run/ranks.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <utility>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "data/finding_catalogue.hpp"
#include "data/steps/device_shares.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostMissing = 4096;

int world_size_of(const Run& run) {
  int size = 0;
  double latest = 0;
  // An elastic job's last size counts.
  for (const Process& process : run.processes) {
    if (!process.world_size || (size != 0 && process.started_unix_s < latest)) continue;
    size = *process.world_size;
    latest = process.started_unix_s;
  }
  return size;
}

// An elastic job has restarted with too few ranks to have this one.
bool was_dropped(const Run& run, const Process& process) {
  if (run.ranks.empty() || run.ranks.front().attempts.empty()) return false;
  const Process& last = run.processes[run.ranks.front().attempts.back()];
  return last.first_step > 0 && last.world_size && last.world_size <= process.rank &&
         process.started_unix_s < last.started_unix_s;
}

// Without a timeline, the host's time of a device section is only that of its launches.
Seconds time_of(const StepShare& share) {
  return share.host ? share.time : share.device.value_or(share.time);
}

void find_spread(Run& run) {
  std::vector<const Rank*> stepping;
  for (const Rank& rank : run.ranks) {
    if (rank.steps.count() > 0) stepping.push_back(&rank);
  }
  if (stepping.size() < 2) return;
  for (const auto& entry : run.snapshot.steps.split) {
    auto means = to_vector(stepping, [&](const Rank* rank) {
      const StepStats& steps = rank->steps.steady_or_all();
      const auto own = steps.split.find(entry.first);
      const Seconds time = own == steps.split.end() ? Seconds{} : time_of(own->second);
      return std::pair(time / static_cast<double>(steps.count()), -rank->rank);
    });
    std::ranges::sort(means);
    run.spread[entry.first] = {
        .least = means.front().first,
        .median = (means[(means.size() - 1) / 2].first + means[means.size() / 2].first) / 2,
        .most = means.back().first,
        .slowest_rank = -means.back().second};
  }
}

// Of the processes that took steps and have no rank. If any ran side by side, they are one
// program's pool, which may replace its workers.
std::uint64_t count_launches(const Run& run) {
  std::uint64_t launches = 0;
  double end = 0;
  for (const Process& process : run.processes) {  // they are in the order of their starts
    if (process.rank || process.step_count == 0 || process.converted_trace) continue;
    if (process.started_unix_s <= end) return 1;
    ++launches;
    end = process.flushed_unix_s;
  }
  return launches;
}

}  // namespace

void sort_into_ranks(Run& run, bool whole_folder,
                     const std::function<void(std::size_t, StepStats&)>& add_steps) {
  std::map<int, Rank> ranks;
  for (std::size_t place = 0; place < run.processes.size(); ++place) {
    const Process& process = run.processes[place];
    if (!process.rank) continue;
    Rank& rank = ranks[*process.rank];
    rank.rank = *process.rank;
    (process.step_count > 0 ? rank.attempts : rank.workers).push_back(place);
    if (process.step_count > 0) add_steps(place, rank.steps);
  }
  const int world_size = whole_folder ? world_size_of(run) : 0;
  for (int number = 0; number < world_size && run.missing_ranks.size() < kMostMissing; ++number) {
    if (!ranks.contains(number)) run.missing_ranks.push_back(number);
  }
  for (auto& [number, rank] : ranks) run.ranks.push_back(std::move(rank));
  find_spread(run);
}

StepSums StepSums::of(const StepStats& steps) {
  return {.count = steps.count(),
          .total = steps.total(),
          .unattributed = steps.unattributed,
          .waiting = steps.communication(),
          .beside = collectives_beside(steps),
          .work = steps.work};
}

void add_waits_for_last_rank(std::map<int, StepSums>& ranks) {
  Seconds least = Seconds::max();
  for (const auto& [rank, sums] : ranks) {
    if (sums.count > 0) least = std::min(least, sums.beside / static_cast<double>(sums.count));
  }
  for (auto& [rank, sums] : ranks) {
    if (sums.count == 0 || !sums.waiting) continue;
    const Seconds longer = sums.beside - (least * static_cast<double>(sums.count));
    sums.waiting = std::min(*sums.waiting + std::max(longer, Seconds{}), sums.total);
  }
}

bool was_restarted(const Run& run, std::size_t place) {
  const Process& process = run.processes[place];
  if (!process.rank) return false;
  if (was_dropped(run, process)) return true;
  const auto rank = std::ranges::lower_bound(run.ranks, *process.rank, {}, &Rank::rank);
  if (rank == run.ranks.end() || rank->attempts.empty()) return false;
  const Process& last = run.processes[rank->attempts.back()];
  return last.first_step > 0 && process.flushed_unix_s <= last.started_unix_s && &last != &process;
}

void require_ranks(const Run& run, const std::vector<int>& ranks) {
  for (const int rank : ranks) {
    if (std::ranges::find(run.ranks, rank, &Rank::rank) == run.ranks.end())
      throw std::invalid_argument("the run has no rank " + std::to_string(rank));
  }
}

std::string name_processes(const std::vector<const Process*>& processes) {
  std::set<int> ranks;  // fewer than the processes where a rank's workers are among them
  for (const Process* process : processes) {
    if (process->rank) ranks.insert(*process->rank);
  }
  if (ranks.size() == processes.size())
    return capitalised(name_ranks({ranks.begin(), ranks.end()}));
  return "Process " + std::to_string(processes.front()->pid) +
         (processes.size() > 1 ? " and " + counted(processes.size() - 1, "other") : "");
}

std::vector<Finding> rank_findings(const Run& run) {
  std::vector<Finding> found;
  if (const std::vector<int>& missing = run.missing_ranks; !missing.empty()) {
    found.push_back(
        make_finding(kFindings.missing_rank,
                     capitalised(name_ranks(missing)) +
                         (missing.size() == kMostMissing ? ", and later ones, of " : " of ") +
                         format_count(static_cast<std::uint64_t>(world_size_of(run))) +
                         (missing.size() == 1 ? " has" : " have") +
                         " no file here, so the figures cover only the other ranks."));
    blame_ranks(found.back(), missing);
    found.back().rank = missing.front();
  }
  std::vector<int> restarted;
  const Process* first = nullptr;
  for (const Rank& rank : run.ranks) {
    const Process* last = rank.attempts.empty() ? nullptr : &run.processes[rank.attempts.back()];
    if (last == nullptr || last->first_step == 0) continue;
    restarted.push_back(rank.rank);
    if (first == nullptr) first = last;
  }
  if (first != nullptr) {
    found.push_back(make_finding(kFindings.restart,
                                 capitalised(name_ranks(restarted)) + " restarted, last at step " +
                                     format_count(first->first_step) +
                                     ". Step numbers continue across a restart."));
    blame_ranks(found.back(), restarted);
    found.back().onset_step = first->first_step;
  }
  if (const std::uint64_t launches = count_launches(run); launches > 1) {
    found.push_back(make_finding(kFindings.several_launches,
                                 "This run holds " + counted(launches, "program") +
                                     " that ran one after another, so its figures are averages "
                                     "over all of them."));
  }
  return found;
}

}  // namespace stepwatch::detail
