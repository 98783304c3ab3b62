#include "runtime/live/trace_saver.hpp"

#include <utility>

#include "data/finding_catalogue.hpp"

namespace stepwatch::detail {
namespace {

bool is_spike(const Alarm& alarm) {
  return std::string_view(alarm.kind) == FindingCatalogue::kSpike.name;
}

}  // namespace

void TraceSaver::want(const Alarm& alarm) {
  if (!wanted_ || is_spike(*wanted_)) wanted_ = alarm;
}

std::optional<std::uint64_t> TraceSaver::save_wanted(Collector& collector, bool wait) {
  if (!wanted_) return std::nullopt;
  SharedState& shared = *collector.shared();
  const Alarm alarm = *wanted_;
  RateLimiter& limiter = is_spike(alarm) ? of_spikes_ : of_other_alarms_;
  if (!shared.is_saved.load() || !limiter.has_room(shared.now_ns())) {
    wanted_.reset();
    return std::nullopt;
  }
  std::optional<RawTrace> trace = flight_.trace(collector, alarm.kind, alarm.step, wait);
  if (!trace) return std::nullopt;
  wanted_.reset();
  limiter.take(shared.now_ns());
  shared.observed.post({.readings = {}, .traces = {std::move(*trace)}});
  return alarm.step;
}

bool TraceSaver::save_now(Collector& collector, std::string reason) {
  SharedState& shared = *collector.shared();
  if (!shared.is_saved.load() || !on_request_.take(shared.now_ns())) return false;
  if (auto trace = flight_.trace(collector, std::move(reason), std::nullopt, true))
    shared.observed.post({.readings = {}, .traces = {std::move(*trace)}});
  return true;
}

void TraceSaver::start_over() {
  flight_ = {};
  wanted_.reset();
}

}  // namespace stepwatch::detail
