#include "record/steps/paused_calls.hpp"

#include <algorithm>

#include "base/sums.hpp"
#include "record/thread_tree.hpp"

namespace stepwatch::detail {

void PausedCalls::add(TreeNode& node, SpanTimes piece, Until until) {
  auto call = std::ranges::find(calls_, &node, &Call::node);
  if (call == calls_.end()) call = calls_.insert(call, {.node = &node, .times = {}});
  call->times.ns += piece.ns;
  call->times.self_ns += piece.self_ns;
  call->until = until;
  call->in_step = true;
}

void PausedCalls::finish_paused(Until until) noexcept {
  std::erase_if(calls_, [until](const Call& call) {
    if (call.until > until) return false;
    ThreadTree::record_sliced(*call.node, call.times);
    if (!call.in_step) ++call.node->stepped_calls;
    return true;
  });
}

void PausedCalls::leave_step() noexcept {
  // One that sums a step's pieces has no sample of those outside it.
  std::erase_if(calls_, [](const Call& call) { return call.until == Until::step_ends; });
  for (Call& call : calls_) call.in_step = false;
}

void PausedCalls::mark(const Node& parent, Ticks now) noexcept {
  mark_ = {.parent = &parent,
           .parent_opened_at = peek(parent.opened_at),
           .child_ns = parent.child_ns,
           .at = now};
}

std::uint64_t PausedCalls::unclaimed_ns(const Node& parent, Ticks now,
                                        const Clock& clock) const noexcept {
  if (mark_.parent != &parent || mark_.parent_opened_at != peek(parent.opened_at)) return 0;
  return minus_or_zero(clock.ns_between(mark_.at, now), parent.child_ns - mark_.child_ns);
}

}  // namespace stepwatch::detail
