#include "runtime/live/flight_recorder.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "base/sums.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kKeptWindows = 128;
constexpr std::size_t kMostCalls = 8192;
constexpr std::uint64_t kRenewNormalAfterNs = 60'000'000'000;

std::uint64_t end_of(const RecentCall& call) { return call.start_ns + call.ns; }

bool overlaps(const RecentCall& call, const TracedStep& step) {
  return call.start_ns < step.start_ns + step.ns &&
         (end_of(call) > step.start_ns || call.start_ns == step.start_ns);
}

// The longest, because they say most about where time went.
void limit_calls(RawTrace& trace) {
  if (trace.calls.size() > kMostCalls) {
    std::ranges::nth_element(trace.calls, trace.calls.begin() + kMostCalls, std::greater(),
                             &RecentCall::ns);
    trace.calls.resize(kMostCalls);
    for (TracedStep& step : trace.steps) step.partial = true;
  }
  std::ranges::stable_sort(
      trace.calls, {}, [](const RecentCall& call) { return std::pair(call.start_ns, call.path); });
}

std::uint64_t place_of_stream(RawTrace& trace, const std::string& label) {
  auto known = std::ranges::find(trace.streams, label);
  if (known == trace.streams.end()) known = trace.streams.insert(known, label);
  return static_cast<std::uint64_t>(known - trace.streams.begin());
}

// A device gives only durations. Its work starts no earlier than its launch, nor than the work
// before it on the stream ends.
class DevicePlacer {
 public:
  explicit DevicePlacer(RawTrace& trace) : trace_(trace) {}

  void add(const TracedStep& step, const std::vector<DeviceSample>& samples) {
    std::map<PathId, std::deque<const DeviceSample*>> by_path;
    for (const DeviceSample& sample : samples) by_path[sample.path].push_back(&sample);
    if (step.device_start_ns && !samples.empty()) begin_behind(*step.device_start_ns, samples);
    const std::size_t on_host = trace_.calls.size();
    for (std::size_t at = 0; at < on_host && !samples.empty(); ++at) {
      const RecentCall launch = trace_.calls[at];
      const bool in_step = launch.start_ns >= step.start_ns && overlaps(launch, step);
      const auto own = by_path.find(launch.path);
      if (!in_step || launch.kind != RecentCall::Kind::finished || own == by_path.end() ||
          own->second.empty())
        continue;
      place(launch, *own->second.front());
      own->second.pop_front();
    }
  }

 private:
  struct Level {
    std::uint64_t launched_until_ns = 0;
    std::uint64_t free_from_ns = 0;
  };

  // The earlier work is mostly not in the trace. A side stream need not wait for it.
  void begin_behind(std::uint64_t start_ns, const std::vector<DeviceSample>& samples) {
    std::map<std::string, std::uint64_t> timed_ns;
    for (const DeviceSample& sample : samples) timed_ns[*sample.stream] += sample.covered_ns;
    const auto busiest =
        std::ranges::max_element(timed_ns, {}, [](const auto& each) { return each.second; });
    std::vector<Level>& levels = streams_[place_of_stream(trace_, busiest->first)];
    levels.resize(1);
    levels.front().free_from_ns = std::max(levels.front().free_from_ns, start_ns);
  }

  void place(const RecentCall& launch, const DeviceSample& sample) {
    const std::uint64_t stream = place_of_stream(trace_, *sample.stream);
    std::vector<Level>& levels = streams_[stream];
    if (levels.empty()) levels.emplace_back();
    while (levels.size() > 1 && levels.back().launched_until_ns <= launch.start_ns)
      levels.pop_back();
    const std::uint64_t start_ns = std::max(launch.start_ns, levels.back().free_from_ns);
    levels.back().free_from_ns = start_ns + sample.ns;
    levels.push_back({.launched_until_ns = end_of(launch), .free_from_ns = start_ns});
    trace_.calls.push_back({.path = launch.path,
                            .thread = stream,
                            .start_ns = start_ns,
                            .ns = sample.ns,
                            .kind = RecentCall::Kind::device});
  }

  RawTrace& trace_;
  std::map<std::uint64_t, std::vector<Level>> streams_;
};

// Gives `trace` the calls of its steps, whose tokens are in the same order.
void fill_trace(RawTrace& trace, const std::vector<std::uint64_t>& tokens,
                const RecentCalls& recent, std::optional<std::uint64_t> all_from_ns, StepLog& log) {
  for (TracedStep& step : trace.steps) step.partial = step.start_ns < recent.whole_from_ns;
  std::ranges::copy_if(recent.calls, std::back_inserter(trace.calls), [&](const RecentCall& call) {
    return (all_from_ns && (end_of(call) > *all_from_ns || call.kind == RecentCall::Kind::open)) ||
           std::ranges::any_of(trace.steps,
                               [&](const TracedStep& step) { return overlaps(call, step); });
  });
  limit_calls(trace);
  DevicePlacer placer(trace);
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    if (!trace.steps[at].partial) placer.add(trace.steps[at], log.try_device_samples(tokens[at]));
  }
}

void add_normal_step(RawTrace& trace, const RawTrace& normal) {
  const auto same = std::ranges::find(trace.steps, normal.steps.front().index, &TracedStep::index);
  if (same != trace.steps.end()) {
    same->normal = true;
    return;
  }
  trace.steps.insert(trace.steps.begin(), normal.steps.front());
  for (RecentCall call : normal.calls) {
    if (call.kind == RecentCall::Kind::open) continue;
    if (call.kind == RecentCall::Kind::device)
      call.thread = place_of_stream(trace, normal.streams[call.thread]);
    trace.calls.push_back(call);
  }
}

// By the host's clock, as its calls are.
TracedStep traced(const StepRow& row) {
  if (row.timeline)
    return {.index = row.index,
            .start_ns = row.timeline->host_start_ns,
            .ns = row.timeline->host.ns,
            .device_start_ns = row.start_ns,
            .device_ns = row.total_ns};
  return {.index = row.index, .start_ns = row.start_ns, .ns = row.total_ns};
}

}  // namespace

void FlightRecorder::add_step(const ClosedStep& step) {
  ++steps_;
  windows_.push_back({.step = traced(step.row), .token = step.token});
  if (windows_.size() > kKeptWindows) windows_.pop_front();
}

void FlightRecorder::offer_normal(Collector& collector) {
  const Window& window = windows_.back();
  if (normal_ && steps_ < 2 * normal_at_steps_ &&
      window.step.start_ns < normal_->steps.front().start_ns + kRenewNormalAfterNs)
    return;
  const std::optional<RecentCalls> recent = collector.recent_calls(window.step.start_ns, false);
  if (!recent) return;
  RawTrace normal;
  normal.steps.push_back(window.step);
  normal.steps.front().normal = true;
  fill_trace(normal, {window.token}, *recent, std::nullopt, collector.shared()->steps);
  normal_ = std::move(normal);
  normal_at_steps_ = steps_;
}

std::optional<RawTrace> FlightRecorder::trace(Collector& collector, std::string reason,
                                              std::optional<std::uint64_t> step, bool wait) const {
  std::vector<Window> chosen;
  for (const Window& window : windows_) {
    const std::uint64_t index = window.step.index;
    const bool is_near = step && index + 1 >= *step && index <= *step + 1;
    if (is_near || index + 2 > windows_.back().step.index) chosen.push_back(window);
  }
  const std::optional<RecentCalls> recent =
      collector.recent_calls(chosen.empty() ? 0 : chosen.front().step.start_ns, wait);
  if (!recent) return std::nullopt;

  RawTrace trace{
      .reason = std::move(reason), .step = step, .steps = {}, .streams = {}, .calls = {}};
  std::vector<std::uint64_t> tokens;
  std::uint64_t open_from_ns = 0;
  for (const Window& window : chosen) {
    open_from_ns = window.step.start_ns + window.step.ns;
    if (open_from_ns <= recent->whole_from_ns) continue;
    trace.steps.push_back(window.step);
    tokens.push_back(window.token);
  }
  fill_trace(trace, tokens, *recent, open_from_ns, collector.shared()->steps);
  if (normal_) add_normal_step(trace, *normal_);
  return trace;
}

RawTrace trace_of_the_end(Collector& collector, std::uint64_t since_ns) {
  constexpr std::size_t kMostSteps = 64;
  const RecentCalls recent = collector.recent_calls(since_ns, true).value_or(RecentCalls());
  StepLog& log = collector.shared()->steps;
  RawTrace trace;
  trace.reason = "end";
  std::vector<std::uint64_t> tokens;
  log.visit_latest(kMostSteps, [&](const ClosedStep& step) {
    const TracedStep own = traced(step.row);
    if (own.start_ns + own.ns <= std::max(since_ns, recent.whole_from_ns)) return;
    trace.steps.push_back(own);
    tokens.push_back(step.token);
  });
  fill_trace(trace, tokens, recent,
             trace.steps.size() < kMostSteps ? since_ns : trace.steps.front().start_ns, log);
  return trace;
}

}  // namespace stepwatch::detail
