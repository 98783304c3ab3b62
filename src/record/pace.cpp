#include "record/pace.hpp"

#include <algorithm>

#include "record/merge.hpp"
#include "record/step_rows.hpp"

namespace stepwatch::detail {

void Stretch::merge(const Stretch& other) {
  if (other.steps == 0) return;
  start_ns = steps == 0 ? other.start_ns : std::min(start_ns, other.start_ns);
  end_ns = std::max(end_ns, other.end_ns);
  accumulate(steps, other.steps);
  accumulate(wall_ns, other.wall_ns);
  detail::merge(work, other.work);
}

void Pace::merge(const Pace& later) {
  warmup.merge(later.warmup);
  run.merge(later.run);
  if (later.now.steps == 0) return;
  window = later.window;
  now = later.now;
}

void MeteredTotals::add(const MeteredCall& call) {
  merge({.calls = 1,
         .cost = call.cost,
         .flops_ns = call.cost.flops ? call.ns : 0,
         .bytes_ns = call.cost.bytes ? call.ns : 0});
}

void MeteredTotals::merge(const MeteredTotals& other) {
  accumulate(calls, other.calls);
  accumulate(cost.flops, other.cost.flops);
  accumulate(cost.bytes, other.cost.bytes);
  accumulate(flops_ns, other.flops_ns);
  accumulate(bytes_ns, other.bytes_ns);
}

}  // namespace stepwatch::detail
