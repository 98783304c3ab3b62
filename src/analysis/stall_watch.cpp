#include "analysis/stall_watch.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "record/merge.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kUsualSteps = 20;
constexpr double kLeastStallS = 3;
constexpr double kOutsideSectionsS = 10;
constexpr double kAsideS = 600;  // evaluation, checkpoints and compilation take their time
constexpr double kLeastFreezeS = 2;
constexpr std::size_t kMostStalls = 16;
constexpr std::size_t kMostThreads = 8;

// A child's number is higher than its parent's.
std::map<std::uint64_t, OpenSpans> innermost_by_thread(const std::vector<OpenSpans>& open) {
  std::map<std::uint64_t, OpenSpans> innermost;
  for (const OpenSpans& span : open) {
    OpenSpans& own = innermost[span.thread];
    if (span.path > own.path) own = span;
  }
  return innermost;
}

}  // namespace

double StallWatch::limit(double usual_seconds) const {
  return configured_limit_.value_or(std::max(kUsualSteps * usual_seconds, kLeastStallS));
}

Stall& StallWatch::open_stall(std::uint64_t step, double usual_seconds) {
  if (!stalls_.empty() && !stalls_.back().ended) return stalls_.back();
  if (stalls_.size() == kMostStalls)
    stalls_.erase(std::ranges::min_element(stalls_, {}, &Stall::seconds));
  Stall& stall = stalls_.emplace_back();
  stall.step = step;
  stall.usual_seconds = usual_seconds;
  return stall;
}

bool StallWatch::add_status(const Status& status, std::uint64_t open_step, double usual_seconds,
                            const PathList& paths) {
  if (!status.step) return false;
  const OpenStep& step = *status.step;
  if (step.stall_after_ns) configured_limit_ = to_seconds(*step.stall_after_ns).count();
  const double seconds = to_seconds(step.age_ns).count();
  if (usual_seconds <= 0 || step.between_loops || seconds <= limit(usual_seconds)) return false;

  auto innermost = innermost_by_thread(status.open);
  const OpenSpans own = innermost[step.thread];
  innermost.erase(step.thread);
  const Path section = names_of(paths, own.path);
  const bool aside =
      std::ranges::any_of(section, [](const auto& name) { return is_aside(stage_by_name(name)); });
  if (aside && seconds <= kAsideS) return false;

  Stall& stall = open_stall(open_step, usual_seconds);
  stall.start_ns = minus_or_zero(status.now_ns, step.age_ns);
  stall.seconds = seconds;
  // An exception that ends a hung job closes its sections before the last flushes.
  if (status.ended || (section.empty() && !stall.section.empty())) return false;
  stall.section = section;
  stall.section_seconds = to_seconds(own.mean_age_ns).count();
  stall.other_threads.clear();
  for (const auto& [thread, span] : innermost) {
    if (stall.other_threads.size() < kMostThreads) stall.other_threads.push_back(span);
  }
  constexpr std::uint64_t kSlackNs = 1'000'000;
  const bool in_own_section = own.path != kRootPath && own.mean_age_ns <= step.age_ns + kSlackNs;
  const bool certain = in_own_section || configured_limit_ || seconds > kOutsideSectionsS;
  return certain && !std::exchange(stall.certain, true);
}

bool StallWatch::add_long_step(const StepRow& row, double seconds, double usual_seconds,
                               const Attribution& cause) {
  Stall& stall = open_stall(row.slowest_index, usual_seconds);
  stall.step = row.slowest_index;
  stall.start_ns = row.start_ns;
  stall.seconds = seconds;
  stall.ended = true;
  if (cause.singled_out) {
    stall.section = cause.changes.front().section;
    stall.section_seconds = cause.changes.front().after;
  }
  ++ended_count_;
  lost_seconds_ += std::max(seconds - usual_seconds, 0.0);
  return !std::exchange(stall.certain, true);
}

void StallWatch::add_reading(std::uint64_t now_ns) {
  const std::optional<std::uint64_t> before_ns = std::exchange(last_reading_ns_, now_ns);
  if (!before_ns) return;
  const Gap gap{.from_ns = *before_ns, .ns = minus_or_zero(now_ns, *before_ns)};
  // Readings that were thinned are far apart too, but evenly.
  const std::uint64_t usual_ns = std::exchange(last_gap_ns_, gap.ns);
  const double seconds = to_seconds(gap.ns).count();
  if (usual_ns == 0 || gap.ns / 3 < usual_ns || seconds < kLeastFreezeS) return;
  if (freezes_.size() == kMostStalls)
    freezes_.erase(std::ranges::min_element(freezes_, {}, &Gap::ns));
  freezes_.push_back(gap);
}

std::vector<Stall> StallWatch::stalls() const {
  std::vector<Stall> all = stalls_;
  for (Stall& stall : all) stall.frozen = was_frozen(stall);
  return all;
}

bool StallWatch::was_frozen(const Stall& stall) const {
  const double start = to_seconds(stall.start_ns).count();
  return std::ranges::any_of(freezes_, [&](const Gap& gap) {
    const double from = to_seconds(gap.from_ns).count();
    const double until = from + to_seconds(gap.ns).count();
    return std::min(until, start + stall.seconds) - std::max(from, start) > 0.8 * stall.seconds;
  });
}

}  // namespace stepwatch::detail
