#include "diagnosis/stack_log.hpp"

#include <span>

#include "base/lists.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostSpikesToCome = 1024;

}  // namespace

void StackLog::add(const StackSamples& later) {
  kept_.append(later);
  for (StackSample& sample : std::span(kept_.samples).last(later.samples.size()))
    sample.in_spike = sample.step && spikes_to_come_.contains(*sample.step);
  unchecked_bytes_ += later.bytes();
  if (unchecked_bytes_ < most_bytes_ / 8) return;
  unchecked_bytes_ = 0;
  kept_.thin(most_bytes_);
}

void StackLog::mark_spike(std::uint64_t step) {
  for (StackSample& sample : last_to_first(kept_.samples)) {
    if (!sample.step) continue;
    if (*sample.step < step) break;
    sample.in_spike = sample.in_spike || *sample.step == step;
  }
  spikes_to_come_.insert(step);
  if (spikes_to_come_.size() > kMostSpikesToCome) spikes_to_come_.erase(spikes_to_come_.begin());
}

}  // namespace stepwatch::detail
