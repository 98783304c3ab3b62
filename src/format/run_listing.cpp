#include "format/run_listing.hpp"

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "base/lists.hpp"
#include "format/run_file.hpp"
#include "format/run_id.hpp"

namespace stepwatch::detail {
namespace {

// Hosts that are started by hand are this far apart at most.
constexpr double kLongestLaunchS = 600;
// A host that began this soon before a second job may be the second's.
constexpr double kUsualLaunchS = 60;

bool was_running_at(const ListedFile& file, double unix_s) {
  return last_flush_unix_s(file.path) > unix_s;
}

// How the variables that both have compare.
struct VariableMatch {
  VariableMatch(const JobVariables& one, const JobVariables& other) {
    for (const auto& [name, value] : one) {
      const auto same = other.find(name);
      if (same == other.end()) continue;
      if (name == kOnlyHost) {
        hosts_differ = value != same->second;
      } else {
        (value == same->second ? some_agree : some_differ) = true;
      }
    }
  }

  bool some_agree = false;
  bool some_differ = false;
  bool hosts_differ = false;
};

// The files of one id by their variables. A child stays with its parent, whatever it was given.
std::vector<std::vector<ListedFile>> launches_of(std::vector<ListedFile> files) {
  std::vector<std::vector<ListedFile>> launches;
  std::map<std::optional<JobVariables>, std::size_t> by_variables;
  std::map<std::pair<std::string, std::int64_t>, std::size_t> by_process;
  for (ListedFile& file : files) {
    const auto parent = by_process.find({file.host, file.parent_pid});
    const std::size_t place = parent != by_process.end()
                                  ? parent->second
                                  : by_variables.emplace(file.job, launches.size()).first->second;
    if (place == launches.size()) launches.emplace_back();
    by_process[{file.host, file.pid}] = place;
    launches[place].push_back(std::move(file));
  }
  return launches;
}

// A launch that follows another continues it, as after a requeue. One that takes a rank while
// another still has it is a second job.
bool have_one_rank_at_once(const std::vector<std::vector<ListedFile>>& launches) {
  std::map<std::optional<int>, const ListedFile*> holders;
  for (const std::vector<ListedFile>& launch : launches) {
    const auto rival = std::ranges::find_if(launch, [&](const ListedFile& file) {
      const auto holder = holders.find(file.rank);
      if (holder == holders.end() || !file.job || !holder->second->job) return false;
      const VariableMatch match(*file.job, *holder->second->job);
      return match.some_differ || match.hosts_differ;
    });
    if (rival != launch.end()) {
      const ListedFile& holder = *holders.at(rival->rank);
      const bool is_later = holder.started_unix_s <= rival->started_unix_s;
      if (was_running_at(is_later ? holder : *rival,
                         std::max(holder.started_unix_s, rival->started_unix_s)))
        return true;
    }
    // A rank's own process comes before its workers.
    for (const ListedFile& file : last_to_first(launch)) holders[file.rank] = &file;
  }
  return false;
}

void sort_by_start(std::vector<RunListing>& runs) {
  std::ranges::stable_sort(runs, {}, [](const auto& run) { return run.files[0].started_unix_s; });
}

std::vector<RunListing> by_id_and_job(std::vector<ListedFile> files) {
  std::ranges::stable_sort(files, {}, &ListedFile::started_unix_s);
  std::map<std::string, std::vector<ListedFile>> by_id;
  for (ListedFile& file : files) by_id[file.run_id].push_back(std::move(file));
  std::vector<RunListing> runs;
  for (auto& [id, own] : by_id) {
    std::vector<std::vector<ListedFile>> launches = launches_of(std::move(own));
    const bool is_shared = have_one_rank_at_once(launches);
    for (std::size_t at = 0; at < launches.size(); ++at) {
      const std::string name = is_shared ? id + "." + std::to_string(at + 1) : id;
      if (is_shared || at == 0) runs.push_back({.id = name, .ids = {id, name}, .files = {}});
      std::ranges::move(launches[at], std::back_inserter(runs.back().files));
    }
  }
  sort_by_start(runs);
  return runs;
}

// Some hosts of a job, each of which made up an id of its own.
struct Hosts {
  Hosts(const RunListing& run, std::size_t place) : places{place} {
    first_start_s = last_start_s = run.files.front().started_unix_s;
    if (!is_made_up_id(run.id) && !run.shares_its_id()) return;
    for (const ListedFile& file : run.files) {
      if (!file.rank) continue;
      if (ranks.empty()) first = &file;
      ranks.insert(*file.rank);
      world_size = file.world_size.value_or(0);
    }
    if (first == nullptr || !first->job) return;
    variables = first->job->empty() ? JobVariables{{"program", first->program}} : *first->job;
  }

  [[nodiscard]] bool is_short_of_ranks() const { return std::cmp_less(ranks.size(), world_size); }
  [[nodiscard]] bool has_room_for(const Hosts& later) const {
    return world_size > 1 && world_size == later.world_size &&
           later.first_start_s - first_start_s <= kLongestLaunchS &&
           std::ranges::none_of(later.ranks, [this](int rank) { return ranks.contains(rank); });
  }
  void take(Hosts& later) {
    ranks.merge(later.ranks);
    last_start_s = std::max(last_start_s, later.last_start_s);
    for (const std::size_t place : std::exchange(later.places, {})) places.push_back(place);
  }

  std::vector<std::size_t> places;    // of their listings; empty once others have taken them
  const ListedFile* first = nullptr;  // that has a rank
  double first_start_s = 0;
  double last_start_s = 0;
  int world_size = 0;
  std::set<int> ranks;
  JobVariables variables;    // empty for the files of earlier releases
  bool is_in_doubt = false;  // they may be of two jobs
};

// Those with the same variables fill one job after another.
std::vector<Hosts> join_alike(const std::vector<RunListing>& parts) {
  std::vector<Hosts> jobs;
  std::map<std::pair<int, JobVariables>, std::size_t> latest;
  for (std::size_t place = 0; place < parts.size(); ++place) {
    Hosts own(parts[place], place);
    const auto [entry, is_new] = latest.try_emplace({own.world_size, own.variables}, jobs.size());
    if (!is_new) {
      Hosts& earlier = jobs[entry->second];
      if (earlier.has_room_for(own)) {
        earlier.take(own);
        continue;
      }
      own.is_in_doubt = own.world_size > 1 && !own.variables.empty() && own.is_short_of_ranks() &&
                        own.first_start_s - earlier.last_start_s <= kUsualLaunchS &&
                        was_running_at(*earlier.first, own.first_start_s);
      earlier.is_in_doubt = earlier.is_in_doubt || own.is_in_doubt;
      entry->second = jobs.size();
    }
    jobs.push_back(std::move(own));
  }
  return jobs;
}

// These three are given the earlier first.
bool may_be_one_job(const Hosts& one, const Hosts& other) {
  const VariableMatch match(one.variables, other.variables);
  return match.some_agree && !match.some_differ && one.has_room_for(other);
}

bool ran_together(const Hosts& one, const Hosts& other) {
  return may_be_one_job(one, other) && was_running_at(*one.first, other.first_start_s);
}

bool meet_at_one_of_them(const Hosts& one, const Hosts& other) {
  const auto meets_at = [](const Hosts& guest, const Hosts& host) {
    const auto address = guest.variables.find(kAddressVariable);
    const auto short_name = [](const std::string& name) { return name.substr(0, name.find('.')); };
    return address != guest.variables.end() &&
           short_name(address->second) == short_name(host.first->host);
  };
  return may_be_one_job(one, other) && (meets_at(one, other) || meets_at(other, one));
}

// A host may lack a variable: it was reached by ssh, or it calls itself localhost. Such hosts are
// joined where they all fit each other, and none of them fits any other.
void join_if_unambiguous(std::vector<Hosts>& jobs, bool (*fit)(const Hosts&, const Hosts&)) {
  std::vector<std::size_t> open;
  for (std::size_t at = 0; at < jobs.size(); ++at) {
    const Hosts& own = jobs[at];
    if (!own.places.empty() && !own.is_in_doubt && own.is_short_of_ranks()) open.push_back(at);
  }
  std::map<std::size_t, std::set<std::size_t>> fitting;  // each with itself
  for (auto one = open.begin(); one != open.end(); ++one) {
    for (auto other = std::next(one); other != open.end(); ++other) {
      if (jobs[*other].first_start_s - jobs[*one].first_start_s > kLongestLaunchS) break;
      if (!fit(jobs[*one], jobs[*other])) continue;
      for (const std::size_t each : {*one, *other}) fitting[each].insert({*one, *other});
    }
  }
  for (const auto& entry : fitting) {
    const std::set<std::size_t>& all = entry.second;
    const auto agrees = [&](std::size_t other) { return fitting.at(other) == all; };
    if (entry.first != *all.begin() && std::ranges::all_of(all, agrees))
      jobs[*all.begin()].take(jobs[entry.first]);
  }
}

}  // namespace

std::vector<RunListing> sort_into_runs(std::vector<ListedFile> files) {
  std::vector<RunListing> parts = by_id_and_job(std::move(files));
  std::vector<Hosts> jobs = join_alike(parts);
  for (const auto fit : {ran_together, meet_at_one_of_them, may_be_one_job})
    join_if_unambiguous(jobs, fit);

  std::vector<RunListing> runs;
  for (const Hosts& job : jobs) {
    for (const std::size_t place : job.places) {
      if (job.is_in_doubt || place == job.places.front()) {
        runs.push_back(std::move(parts[place]));
        continue;
      }
      runs.back().ids.merge(parts[place].ids);
      std::ranges::move(parts[place].files, std::back_inserter(runs.back().files));
    }
  }
  for (RunListing& run : runs) std::ranges::stable_sort(run.files, {}, &ListedFile::started_unix_s);
  sort_by_start(runs);
  return runs;
}

}  // namespace stepwatch::detail
