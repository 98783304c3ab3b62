#include "data/device_totals.hpp"

#include <algorithm>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

void merge_by_stream(std::map<std::string, std::uint64_t>& into,
                     const std::map<std::string, std::uint64_t>& from) {
  for (const auto& [stream, ns] : from) accumulate(into[stream], ns);
}

void add_covered(std::map<std::string, std::uint64_t>& into,
                 std::span<const DeviceSample> samples) {
  std::uint64_t& ns = into[*samples.front().stream];
  for (const DeviceSample& sample : samples) accumulate(ns, sample.covered_ns);
}

}  // namespace

void DeviceSplit::add(std::span<const DeviceSample> samples) {
  for (const DeviceSample& sample : samples) {
    auto own = std::ranges::lower_bound(shares, sample.path, {}, &Share::path);
    if (own == shares.end() || own->path != sample.path)
      own = shares.insert(own, {.path = sample.path});
    accumulate(own->ns, sample.ns);
    ++own->calls;
  }
  add_covered(timed_ns, samples);
}

void DeviceSplit::merge(const DeviceSplit& other) {
  merge_shares(shares, other.shares);
  merge_by_stream(timed_ns, other.timed_ns);
}

void DeviceTotals::add(std::span<const DeviceSample> samples) {
  for (const DeviceSample& sample : samples) sections[sample.path].add(sample.ns, 0);
  add_covered(timed_ns, samples);
}

void DeviceTotals::merge(const DeviceTotals& later) {
  for (const auto& [path, stats] : later.sections) sections[path].merge(stats);
  merge_by_stream(timed_ns, later.timed_ns);
  in_steps.merge(later.in_steps);
  in_unsteady_steps.merge(later.in_unsteady_steps);
  if (later.pending) pending = later.pending;
}

}  // namespace stepwatch::detail
