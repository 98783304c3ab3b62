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

bool StallWatch::add_long_step(std::uint64_t step, double seconds, double usual_seconds,
                               const Attribution& cause) {
  Stall& stall = open_stall(step, usual_seconds);
  stall.step = step;
  stall.seconds = seconds;
  stall.ended = true;
  if (cause.singled_out) {
    stall.section = cause.changes.front().section;
    stall.section_seconds = cause.changes.front().after;
  }
  lost_seconds_ += std::max(seconds - usual_seconds, 0.0);
  return !std::exchange(stall.certain, true);
}

}  // namespace stepwatch::detail
