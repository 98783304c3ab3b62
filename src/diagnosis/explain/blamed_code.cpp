#include "diagnosis/explain/blamed_code.hpp"

#include <algorithm>
#include <cmath>

#include "base/sums.hpp"
#include "diagnosis/explain/attribution.hpp"
#include "diagnosis/explain/stack_kinds.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kFewestSamplesToName = 5;
constexpr double kFewestSamplesForExactShare = 400;
constexpr double kLeastShareToName = 0.15;
constexpr double kLeastShareOfRise = 0.25;
constexpr double kLeastShareOfOneLine = 0.3;
constexpr double kNearlyAllOfIt = 0.85;
constexpr double kStandardErrors = 3;
constexpr std::size_t kMostNamedCauses = 3;

bool is_same_function(const CodeLine& one, const CodeLine& other) {
  return one.function == other.function && one.file == other.file && one.function != "<module>";
}

// A function in which no line stands out is named as a whole, by its hottest line.
std::vector<Hotspot> with_flat_functions_whole(const std::vector<Hotspot>& lines, double seconds) {
  constexpr std::size_t kMostLines = 256;
  std::vector<Hotspot> merged;
  std::vector<bool> is_flat;
  for (const Hotspot& line : std::span(lines).first(std::min(lines.size(), kMostLines))) {
    const auto same = std::ranges::find_if(
        merged, [&](const Hotspot& one) { return is_same_function(one.at.code, line.at.code); });
    if (same != merged.end() && is_flat[same - merged.begin()]) {
      same->at.seconds += line.at.seconds;
      std::erase_if(same->calls,
                    [&](const LineTime& call) { return call.seconds <= same->at.seconds / 2; });
    } else {
      merged.push_back(line);
      is_flat.push_back(line.at.seconds < kLeastShareOfOneLine * seconds);
    }
  }
  return merged;
}

void divide(Hotspot& hotspot, double seconds) {
  const auto as_share = [seconds](LineTime& line) {
    line.seconds = std::min(line.seconds / seconds, 1.0);
  };
  as_share(hotspot.at);
  std::ranges::for_each(hotspot.calls, as_share);
  if (hotspot.caller) as_share(*hotspot.caller);
}

double seconds_at(const std::vector<Hotspot>& hotspots, const CodeLine& code) {
  const auto found =
      std::ranges::find(hotspots, code, [](const Hotspot& each) { return each.at.code; });
  return found != hotspots.end() ? found->at.seconds : 0;
}

}  // namespace

class TimeByLine::Adder {
 public:
  Adder(TimeByLine& by_line, const StackSamples& stacks, bool is_usual)
      : times_(by_line),
        side_(is_usual ? by_line.usual_ : by_line.slow_),
        stacks_(stacks),
        copier_(stacks.table, by_line.table_),
        kinds_(stacks.table),
        is_usual_(is_usual) {}

  void add(const StackSample& sample, double seconds) {
    side_.seconds += seconds;
    side_.squares += seconds * seconds;
    const ThreadStack& loop = sample.threads.front();
    const Threads others(sample.threads.begin() + 1, sample.threads.end());
    if (loop.activity == Activity::waits_for_gil && add_gil_holder(others, seconds)) return;
    const bool takes_batch = waits_for_loader(loop, others);
    if (takes_batch && !is_usual_) count_workers(others, seconds);
    if (loop.activity == Activity::blocked) {
      const auto is_busy = [&](const ThreadStack& thread) { return is_busy_worker(thread); };
      if (takes_batch && share_out(RunBy::workers, others, is_busy, seconds)) return;
      const auto runs_pass = [&](const ThreadStack& thread) {
        return thread.role == ThreadRole::autograd && kinds_.of(thread).has_own_code;
      };
      if (share_out(RunBy::loop, others, runs_pass, seconds)) return;
      if (kinds_.of(loop).waits_for_thread) add_other_threads(loop, others, seconds);
      if (!is_usual_) times_.blocked_seconds_ += seconds;
    }
    count(RunBy::loop, loop, seconds);
  }

 private:
  using Threads = std::span<const ThreadStack>;

  void count(RunBy run_by, const ThreadStack& thread, double seconds) {
    side_.times[static_cast<std::size_t>(run_by)][copier_.copy(thread.stack)] += seconds;
  }

  void count_with_name(RunBy run_by, const ThreadStack& thread, double seconds) {
    count(run_by, thread, seconds);
    const auto name = stacks_.thread_names.find(thread.thread);
    if (name != stacks_.thread_names.end())
      times_.thread_names_[copier_.copy(thread.stack)] = name->second;
  }

  // False if none takes part.
  template <class TakesPart>
  bool share_out(RunBy run_by, Threads threads, TakesPart takes_part, double seconds) {
    const auto parts = static_cast<double>(std::ranges::count_if(threads, takes_part));
    for (const ThreadStack& thread : threads) {
      if (takes_part(thread)) count(run_by, thread, seconds / parts);
    }
    return parts > 0;
  }

  bool add_gil_holder(Threads others, double seconds) {
    const auto holder = std::ranges::find_if(others, [](const ThreadStack& thread) {
      return thread.has_gil && thread.role != ThreadRole::worker;
    });
    if (holder == others.end()) return false;
    count_with_name(RunBy::gil_holder, *holder, seconds);
    return true;
  }

  // Itself, or through a thread that prefetches.
  bool waits_for_loader(const ThreadStack& loop, Threads others) {
    const auto waits = [&](const ThreadStack& thread) {
      return kinds_.of(thread).waits_for_loader;
    };
    return waits(loop) || (kinds_.of(loop).waits_for_thread && std::ranges::any_of(others, waits));
  }

  bool is_busy_worker(const ThreadStack& thread) {
    return thread.role == ThreadRole::worker && !kinds_.is_idle(thread);
  }

  void count_workers(Threads others, double seconds) {
    times_.loader_seconds_ += seconds;
    for (const ThreadStack& thread : others) {
      if (thread.role == ThreadRole::worker) times_.worker_seconds_.count += seconds;
      if (!is_busy_worker(thread)) continue;
      times_.worker_seconds_.busy += seconds;
      if (thread.activity != Activity::blocked) times_.worker_seconds_.computing += seconds;
    }
  }

  // Stacks do not show which thread fills a queue, so each that is at work counts in full. Only a
  // pool's threads can finish a future.
  void add_other_threads(const ThreadStack& loop, Threads others, double seconds) {
    for (const ThreadStack& thread : others) {
      if (thread.role != ThreadRole::other || kinds_.is_idle(thread)) continue;
      const StackKind& kind = kinds_.of(thread);
      if ((kind.has_own_code || runs(thread.activity)) &&
          (kind.is_of_futures || !kinds_.of(loop).is_of_futures))
        count_with_name(RunBy::other_thread, thread, seconds);
    }
  }

  TimeByLine& times_;
  Side& side_;
  const StackSamples& stacks_;
  StackCopier copier_;
  StackKinds kinds_;
  bool is_usual_;
};

void TimeByLine::add(const DiagnosedProcess& process, const MomentFilter& counts, double factor) {
  const StackSamples& stacks = process.detectors->stacks();
  if (!std::isfinite(factor)) return;
  Adder adder(*this, stacks, factor < 0);
  for (const StackSample& sample : stacks.samples) {
    if (sample.stepping() != nullptr && counts(sample))
      adder.add(sample, std::abs(factor) * sample.seconds());
  }
}

std::vector<CodeCause> TimeByLine::causes(bool beyond_the_rest, bool or_nearly_all) const {
  const double seconds = slow_.seconds - usual_.seconds;
  if (slow_.samples() < kFewestSamplesToName || seconds <= 0) return {};
  // With no sample of the usual steps, one that was not drawn is the least that they can have.
  const double pooled_error =
      std::sqrt((1 / slow_.samples()) + (1 / std::max(usual_.samples(), 1.0)));
  std::vector<CodeCause> found;
  for (std::size_t by = 0; by < kRunByCount; ++by) {
    StackTimes rise = slow_.times[by];
    for (const auto& [stack, usual] : usual_.times[by]) rise[stack] -= usual;
    const std::vector<Hotspot> before = hotspots_of(table_, usual_.times[by]);
    const auto stands_out = [&](const Hotspot& hotspot) {
      const double usual = seconds_at(before, hotspot.at.code);
      const double was = ratio(usual, usual_.seconds).value_or(0);
      const double is = std::min((usual + hotspot.at.seconds) / slow_.seconds, 1.0);
      const double mean = ((was * usual_.samples()) + (is * slow_.samples())) /
                          (usual_.samples() + slow_.samples());
      const double share = hotspot.at.seconds / seconds;
      const bool outgrew_the_rest = share * (1 - was) >= kOutgrowth * (1 - share) * was;
      if (or_nearly_all && is >= kNearlyAllOfIt) return true;
      return outgrew_the_rest &&
             is - was > kStandardErrors * std::sqrt(mean * (1 - mean)) * pooled_error;
    };
    // By two standard errors, since the counts of a line's samples are about Poisson's.
    const auto has_risen = [&](const Hotspot& hotspot) {
      const double usual = seconds_at(before, hotspot.at.code);
      const double variance = ((usual + hotspot.at.seconds) * slow_.squares / slow_.seconds) +
                              (usual * ratio(usual_.squares, usual_.seconds).value_or(0));
      return hotspot.at.seconds >= std::max(kLeastShareOfRise * seconds, 2 * std::sqrt(variance));
    };
    for (Hotspot& hotspot : with_flat_functions_whole(hotspots_of(table_, rise), seconds)) {
      const bool is_large = usual_.seconds > 0 ? has_risen(hotspot)
                                               : hotspot.at.seconds >= kLeastShareToName * seconds;
      if (!is_large || (beyond_the_rest && !stands_out(hotspot))) continue;
      divide(hotspot, seconds);
      if (static_cast<RunBy>(by) == RunBy::other_thread &&
          hotspot.at.seconds < kLeastShareOfOneLine)
        continue;
      std::string thread = thread_at(hotspot.at.code);
      found.push_back({.run_by = static_cast<RunBy>(by),
                       .hotspot = std::move(hotspot),
                       .thread = std::move(thread)});
    }
  }
  std::ranges::stable_sort(found, std::greater(), [](const CodeCause& cause) {
    return std::pair(cause.run_by != RunBy::other_thread, cause.hotspot.at.seconds);
  });
  found.resize(std::min(found.size(), kMostNamedCauses));
  return found;
}

std::string TimeByLine::thread_at(const CodeLine& code) const {
  const auto is_there = [&](const CodeLine* line) {
    return line->line == code.line && line->file == code.file;
  };
  for (const auto& [stack, name] : thread_names_) {
    if (std::ranges::any_of(table_.lines_of(stack), is_there)) return name;
  }
  return "";
}

BlamedCode TimeByLine::with(std::vector<CodeCause> causes) const {
  BlamedCode code;
  code.causes = std::move(causes);
  code.is_rise = usual_.seconds > 0;
  code.is_rough = code.is_rise || slow_.samples() < kFewestSamplesForExactShare;
  code.blocked = ratio(blocked_seconds_, slow_.seconds).value_or(0);
  if (slow_.samples() >= kFewestSamplesToName && loader_seconds_ > slow_.seconds / 4 &&
      worker_seconds_.count > loader_seconds_ / 2) {
    code.workers = {
        .count = worker_seconds_.count / loader_seconds_,
        .busy = worker_seconds_.busy / worker_seconds_.count,
        .computing = ratio(worker_seconds_.computing, worker_seconds_.busy).value_or(0)};
  }
  return code;
}

BlamedCode TimeByLine::blame() const { return with(causes(false, false)); }
BlamedCode TimeByLine::blame_beyond_the_rest(bool or_nearly_all) const {
  return with(causes(true, or_nearly_all));
}

double seconds_in(const DiagnosedProcess& process, const MomentFilter& counts) {
  double seconds = 0;
  for (const StackSample& sample : process.detectors->stacks().samples)
    seconds += sample.stepping() != nullptr && counts(sample) ? sample.seconds() : 0;
  return seconds;
}

MomentFilter in_place(const DiagnosedProcess& process, const Path& place) {
  const PathList& paths = *process.paths;
  std::vector<bool> is_there(paths.size(), false);
  is_there[kRootPath] = place.empty();
  for (PathId id = kRootPath + 1; id < paths.size(); ++id) {  // a parent comes before its children
    if (paths[id].kind == PathKind::gap) {
      is_there[id] = place.empty() || place == gap_path(paths[id].name);
      continue;
    }
    const Path path = names_of(paths, id);
    const bool is_inside_it = paths[id].parent != kRootPath && is_there[paths[id].parent];
    is_there[id] = path == place || (is_inside_it && stage_of(path) == Stage::other);
  }
  return [is_there = std::move(is_there)](const StackSample& sample) {
    const PathId section = sample.threads.front().section;
    return section < is_there.size() && is_there[section];
  };
}

}  // namespace stepwatch::detail
