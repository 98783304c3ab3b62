// Joins the files of one run.
#include <algorithm>
#include <limits>
#include <stepwatch/run.hpp>
#include <tuple>
#include <utility>

#include "capture/run_file.hpp"
#include "capture/run_folder.hpp"
#include "record/merge.hpp"
#include "record/profile_sums.hpp"
#include "record/rate_sums.hpp"
#include "record/text.hpp"

namespace stepwatch {
namespace {

using detail::RunFile;
using detail::RunListing;
using detail::to_seconds;

// The hosts' wall clocks, from the first process's start: a double is too coarse for nanoseconds
// since 1970.
class RunClock {
 public:
  // When the process's own clock read zero.
  double zero_s(const detail::Identity& identity) {
    if (!origin_) origin_ = identity.process.started_unix_s;
    return identity.process.started_unix_s - *origin_ - to_seconds(identity.start_ns).count();
  }

  void include(const detail::Identity& identity, std::uint64_t end_ns) {
    const double zero = zero_s(identity);
    first_ = std::min(first_, zero + to_seconds(identity.start_ns).count());
    last_ = std::max(last_, zero + to_seconds(end_ns).count());
  }

  // From the earliest start to the latest end.
  [[nodiscard]] Seconds length() const { return Seconds(last_ > first_ ? last_ - first_ : 0); }

 private:
  std::optional<double> origin_;
  double first_ = std::numeric_limits<double>::infinity();
  double last_ = -std::numeric_limits<double>::infinity();
};

Process describe(const std::string& path, const RunFile& file) {
  Process process = file.identity ? file.identity->process : Process{};
  process.file = path;
  process.step_count = file.ledger.steps.durations.count;
  process.flushed_unix_s = process.started_unix_s;
  if (!file.status) return process;
  process.flushed_unix_s = file.status->unix_s;
  process.ended = file.status->ended;
  for (const detail::OpenSpans& open : file.status->open) {
    process.open_sections.push_back({.path = names_of(file.paths, open.path),
                                     .thread = open.thread,
                                     .count = open.count,
                                     .age = to_seconds(open.mean_age_ns)});
  }
  std::ranges::sort(process.open_sections, {},
                    [](const OpenSection& open) { return std::tie(open.thread, open.path); });
  return process;
}

class RunBuilder {
 public:
  explicit RunBuilder(Run& run) : run_(run) {}

  void add(const std::string& path) {
    RunFile file;
    try {
      file = detail::read_run_file(path);
    } catch (const detail::NewerFormat&) {
      throw;
    } catch (const Error& error) {
      file.damage = error.what();
    }
    if (file.damage) run_.damage.push_back({.file = path, .description = *file.damage});
    if (!file.recognised) return;

    run_.processes.push_back(describe(path, file));
    if (file.identity && file.status) clock_.include(*file.identity, file.status->now_ns);
    detail::RatedProcess& rated = rated_.emplace_back(file.ledger, file.paths, file.basis);
    profile_.add(file.ledger, file.paths, file.declared, file.basis);
    if (const auto& thresholds = file.declared.of_recorder) run_.snapshot.thresholds = *thresholds;
    // One that has lost its start is taken to have begun with the first.
    if (file.identity) rated.zero_s = clock_.zero_s(*file.identity);
    if (rated.all.steps == 0) {
      stepless_.push_back(std::move(file));
    } else {
      add_figures(file, false);
    }
  }

  void finish() {
    for (const RunFile& file : stepless_) add_figures(file, stepless_.size() < rated_.size());
    run_.snapshot.elapsed = clock_.length();
    set_rates(run_.snapshot, rated_);
    if (!profile_.empty()) run_.snapshot.profile = profile_.finish(std::nullopt);
    std::ranges::stable_sort(run_.processes, {}, [](const Process& process) {
      return std::tuple(process.rank, process.started_unix_s);
    });
  }

 private:
  void add_figures(const RunFile& file, bool helper) {
    const bool timed = file.identity && file.status;
    const std::uint64_t elapsed_ns =
        timed ? detail::minus_or_zero(file.status->now_ns, file.identity->start_ns) : 0;
    add_to_snapshot(run_.snapshot, file.ledger, file.paths, to_seconds(elapsed_ns), helper);
  }

  Run& run_;
  std::vector<RunFile> stepless_;
  std::vector<detail::RatedProcess> rated_;
  detail::ProfileSums profile_;
  RunClock clock_;
};

const RunListing& choose(const std::vector<RunListing>& runs, const std::string& path,
                         const std::string& id) {
  if (id.empty()) return runs.back();
  const auto asked = std::ranges::find(runs, id, &RunListing::id);
  if (asked != runs.end()) return *asked;
  std::string known;
  for (const RunListing& run : runs) known.append(known.empty() ? "" : ", ").append(run.id);
  throw Error(path + " holds no run \"" + id + "\"; it holds " + detail::printable(known));
}

}  // namespace

bool Run::complete() const noexcept {
  return damage.empty() && std::ranges::all_of(processes, &Process::ended);
}

Run read_run(const std::string& path, const std::string& id) {
  const std::vector<RunListing> runs = detail::list_runs(path);
  const RunListing& chosen = choose(runs, path, id);
  Run run;
  run.id = chosen.id;
  for (const RunListing& other : runs) {
    if (&other != &chosen) run.other_runs.push_back(other.id);
  }

  RunBuilder builder(run);
  for (const std::string& file : chosen.files) builder.add(file);
  builder.finish();
  if (run.processes.empty()) {
    std::string message = "nothing can be read from " + run.damage.front().file + ": " +
                          run.damage.front().description;
    if (!run.other_runs.empty())
      message += ". The folder also holds the run " + run.other_runs.back();
    throw Error(message);
  }
  return run;
}

}  // namespace stepwatch
