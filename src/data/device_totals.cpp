#include "data/device_totals.hpp"

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

void merge_by_stream(std::map<std::string, std::uint64_t>& into,
                     const std::map<std::string, std::uint64_t>& from) {
  for (const auto& [stream, ns] : from) accumulate(into[stream], ns);
}

}  // namespace

void DeviceSplit::add(const DeviceSample& sample) {
  const Share share{.path = sample.path, .ns = sample.ns, .calls = 1};
  merge_shares(shares, {&share, 1});
  accumulate(timed_ns[*sample.stream], sample.covered_ns);
}

void DeviceSplit::merge(const DeviceSplit& other) {
  merge_shares(shares, other.shares);
  merge_by_stream(timed_ns, other.timed_ns);
}

void DeviceTotals::add(const DeviceSample& sample) {
  sections[sample.path].add(sample.ns, 0);
  accumulate(timed_ns[*sample.stream], sample.covered_ns);
}

void DeviceTotals::merge(const DeviceTotals& later) {
  for (const auto& [path, stats] : later.sections) sections[path].merge(stats);
  merge_by_stream(timed_ns, later.timed_ns);
  in_steps.merge(later.in_steps);
  in_unsteady_steps.merge(later.in_unsteady_steps);
  if (later.pending) pending = later.pending;
}

}  // namespace stepwatch::detail
