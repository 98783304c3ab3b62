#include "run/live_job.hpp"

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <limits>
#include <tuple>
#include <utility>

#include "base/limits.hpp"
#include "base/system_files.hpp"
#include "data/finding_catalogue.hpp"
#include "format/encoding/framing.hpp"
#include "run/ranks.hpp"
#include "system/host.hpp"

namespace stepwatch::detail {
namespace {

constexpr Seconds kSilentAfter{10};
constexpr Seconds kShortestCodeSpan{5};

bool is_gone(std::int64_t pid) {
  if (pid <= 0 || pid > std::numeric_limits<pid_t>::max()) return false;
  if (::kill(static_cast<pid_t>(pid), 0) != 0 && errno == ESRCH) return true;
  const std::string status = first_line_of("/proc/" + std::to_string(pid) + "/stat");
  const std::size_t name_end = status.rfind(')');
  return name_end != std::string::npos && status.substr(name_end).starts_with(") Z");
}

ProcessState life_of(const Process& process, Seconds silence, const std::string& this_host) {
  if (process.ended) return ProcessState::ended;
  if (silence.count() > kMissedFlushesS && process.host == this_host && is_gone(process.pid))
    return ProcessState::died;
  return silence > kSilentAfter ? ProcessState::silent : ProcessState::running;
}

// Loaders' workers are killed as a matter of course, and so say nothing about the job.
bool carries_the_job(const Run& run, std::size_t place) {
  const Process& process = run.processes[place];
  if (was_restarted(run, place)) return false;
  if (process.step_count > 0) return true;
  if (!process.rank) return run.snapshot.steps.count() == 0;
  const auto rank = std::ranges::lower_bound(run.ranks, *process.rank, {}, &Rank::rank);
  return rank != run.ranks.end() && rank->attempts.empty() && rank->workers.front() == place;
}

std::vector<const Process*> carriers_that_are(ProcessState state, const JobStatus& job) {
  std::vector<const Process*> found;
  for (std::size_t place = 0; place < job.states.size(); ++place) {
    if (job.states[place] == state && carries_the_job(job.run, place))
      found.push_back(&job.run.processes[place]);
  }
  return found;
}

bool is_stalling(const Finding& finding) {
  return is_kind_of(kFindings.stall, finding) && finding.severity == Severity::error;
}

// A write that is under way looks like a file that is cut off.
void forgive_unfinished_writes(JobStatus& job) {
  std::erase_if(job.run.damage, [&](const Damage& damage) {
    if (damage.description == kIsEmpty) return job.since_last_write <= kSilentAfter;
    const auto process = std::ranges::find(job.run.processes, damage.file, &Process::file);
    return damage.description.starts_with(kIsCutOff) && process != job.run.processes.end() &&
           job.states[static_cast<std::size_t>(process - job.run.processes.begin())] ==
               ProcessState::running;
  });
}

void find_state_and_findings(JobStatus& job) {
  const bool writes = std::ranges::count(job.states, ProcessState::running) > 0;
  const std::vector<const Process*> dead = carriers_that_are(ProcessState::died, job);
  const std::vector<const Process*> silent = carriers_that_are(ProcessState::silent, job);
  if (!dead.empty()) {
    job.findings.push_back(make_finding(
        kFindings.died, name_processes(dead) + " died, from a crash or a kill signal."));
    std::vector<int> ranks;
    for (const Process* process : dead) {
      if (process->rank) ranks.push_back(*process->rank);
    }
    blame_ranks(job.findings.back(), ranks);
  }
  if (!silent.empty()) {
    job.findings.push_back(make_finding(
        kFindings.silent, name_processes(silent) +
                              " stopped writing, and may have been killed, suspended, cut off "
                              "from the disk, or set to flush rarely."));
  }
  for (Finding& finding : findings(job.run)) {
    const bool is_usual = is_kind_of(kFindings.incomplete, finding) ||
                          (writes && is_kind_of(kFindings.device_pending, finding));
    if (!is_usual) job.findings.push_back(std::move(finding));
  }
  std::ranges::stable_sort(job.findings, {}, [](const Finding& each) {
    return std::tuple(-static_cast<int>(each.severity),
                      each.severity == Severity::warning ? -gain_of(each) : 0, find_kind(each));
  });

  // Workers can outlive the process that they worked for.
  const bool only_workers = carriers_that_are(ProcessState::running, job).empty();
  if (only_workers && !silent.empty()) {
    job.state = ProcessState::silent;
  } else if (only_workers && !dead.empty()) {
    job.state = ProcessState::died;
  } else if (writes) {
    job.state = std::ranges::any_of(job.findings, is_stalling) ? ProcessState::stalled
                                                               : ProcessState::running;
  } else {
    job.state = ProcessState::ended;
  }
}

void add_code(JobStatus& job, const RunReader& reader) {
  // A window of short steps holds too few samples.
  const Seconds span = std::max(job.run.snapshot.throughput.window.wall, kShortestCodeSpan);
  for (std::size_t place = 0; place < job.states.size(); ++place) {
    if (!carries_the_job(job.run, place)) continue;
    const Process& process = job.run.processes[place];
    const Detectors& detectors = reader.detectors_of(process);
    const bool is_running = job.states[place] == ProcessState::running;
    if (!process.ended && (!is_running || job.state == ProcessState::stalled))
      job.code.add_last_places(process, detectors.stacks());
    // In a stall the recent samples only repeat where it stands.
    if (job.state != ProcessState::stalled) job.code.add_recent(detectors, span, !is_running);
  }
}

}  // namespace

void LiveJob::refresh(double now_unix_s, const Progress& progress) {
  std::optional<Run> run = try_to_read(progress);
  if (!run || !now_ || run->id != now_->run.id) {
    recent_ = {};
    last_writes_.clear();
  }
  now_.reset();
  if (!run) return;

  JobStatus& job = now_.emplace();
  job.run = std::move(*run);
  job.since_last_write = Seconds::max();
  const std::string this_host = host_name();
  for (const Process& process : job.run.processes) {
    const Seconds silence = silence_of(process, now_unix_s);
    job.since_last_write = std::min(job.since_last_write, silence);
    job.states.push_back(life_of(process, silence, this_host));
  }
  forgive_unfinished_writes(job);
  find_state_and_findings(job);
  job.recent = recent_.update(job.run);
  add_code(job, reader_);
}

std::optional<Run> LiveJob::try_to_read(const Progress& progress) {
  try {
    return reader_.read(progress);
  } catch (const NewerFormat&) {
    throw;
  } catch (const Error& error) {
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::status(path_, ignored);
    if (exists(status) && !is_directory(status)) throw;
    why_absent_ = error.what();
    return std::nullopt;
  }
}

Seconds LiveJob::silence_of(const Process& process, double now_unix_s) {
  const double flushed = process.flushed_unix_s;
  const LastWrite at_first_sight{.flushed_unix_s = flushed,
                                 .seen_unix_s = std::min(flushed, now_unix_s)};
  LastWrite& last = last_writes_.emplace(process.file, at_first_sight).first->second;
  if (last.flushed_unix_s != flushed) last = {.flushed_unix_s = flushed, .seen_unix_s = now_unix_s};
  return Seconds(std::max(now_unix_s - last.seen_unix_s, 0.0));
}

}  // namespace stepwatch::detail
