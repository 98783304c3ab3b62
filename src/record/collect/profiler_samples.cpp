#include "record/collect/profiler_samples.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

// The nearest node round it that is its own profiler's or nobody's.
const TreeNode& own_parent_of(const TreeNode& node) {
  const TreeNode* at = &TreeNode::of(*node.parent);
  while (at->tag.slot != 0 && at->tag.slot != node.tag.slot) at = &TreeNode::of(*at->parent);
  return *at;
}

// 63 years, so that a sum of two cannot overflow.
constexpr std::int64_t kLongestNs = 2'000'000'000'000'000'000;

std::int64_t signed_ns(std::uint64_t ns) {
  return static_cast<std::int64_t>(std::min<std::uint64_t>(ns, kLongestNs));
}

void add_signed(std::int64_t& total, std::int64_t amount) {
  total = std::clamp(total + amount, -kLongestNs, kLongestNs);
}

std::uint64_t at_least_zero(std::int64_t ns) { return ns > 0 ? static_cast<std::uint64_t>(ns) : 0; }

}  // namespace

void ProfilerSamples::add(SamplesBySlot& slots, std::uint64_t thread, const TreeNode& node,
                          const DurationStats& added, std::uint64_t cost_ns) {
  ProfilerSamples& own = slots[node.tag.slot];
  own.recorded_.sections[{.path = node.path_id()}].merge(added);
  accumulate(own.recorded_.profile.own_cost_ns, cost_ns);
  own.add_own_time(thread, node, signed_ns(added.self_ns));
  for (const TreeNode* at = &node; at->tag.slot != 0; at = &own_parent_of(*at)) {
    if (&own_parent_of(*at) != at->parent)
      own.own_parents_[at->path_id()] = own_parent_of(*at).path_id();
  }

  const TreeNode& parent = TreeNode::of(*node.parent);
  const TreeNode& own_parent = own_parent_of(node);
  if (&parent == &own_parent) return;
  slots[parent.tag.slot].correct_own_time(thread, parent, signed_ns(added.total_ns));
  if (own_parent.tag.slot != 0)
    own.correct_own_time(thread, own_parent, -signed_ns(added.total_ns));
}

void ProfilerSamples::add_own_time(std::uint64_t thread, const TreeNode& node, std::int64_t ns) {
  if (node.tag.kind != PathKind::operation || node.concurrent.load()) return;
  const TreeNode* outer = &node;
  while (outer->tag.kind == PathKind::operation) outer = &own_parent_of(*outer);
  ThreadTime& time = living_[thread];
  add_signed(outer->tag.slot != 0 ? time.inside_ns : time.outside_ns, ns);
}

void ProfilerSamples::correct_own_time(std::uint64_t thread, const TreeNode& node,
                                       std::int64_t ns) {
  add_signed(corrections_ns_[node.path_id()], ns);
  add_own_time(thread, node, ns);
}

void ProfilerSamples::ThreadTime::add_to(ThreadFigures& figures) const {
  figures.busiest_ns = std::max(figures.busiest_ns, at_least_zero(inside_ns + outside_ns));
  if (inside_ns > 0) {
    accumulate(figures.stray_ns, at_least_zero(outside_ns));
  } else {
    figures.busiest_worker_ns = std::max(figures.busiest_worker_ns, at_least_zero(outside_ns));
  }
}

void ProfilerSamples::retire(std::uint64_t thread) {
  if (const auto entry = living_.extract(thread)) entry.mapped().add_to(retired_);
}

ThreadFigures ProfilerSamples::thread_figures() const {
  ThreadFigures figures = retired_;
  for (const auto& [thread, time] : living_) time.add_to(figures);
  return figures;
}

RecordedTotals ProfilerSamples::recorded() const {
  RecordedTotals recorded = recorded_;
  for (const auto& [path, ns] : corrections_ns_) {
    const auto found = recorded.sections.find({.path = path});
    if (found == recorded.sections.end()) continue;
    DurationStats& stats = found->second;
    stats.self_ns = std::min(at_least_zero(signed_ns(stats.self_ns) + ns), stats.total_ns);
  }
  return recorded;
}

void ProfilerSamples::skip_other_profilers(PathList& paths) const {
  for (const auto& [path, parent] : own_parents_) paths[path].parent = parent;
}

}  // namespace stepwatch::detail
