#include "torch_trace/trace_conversion.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "format/definitions.hpp"
#include "format/run_writer.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kMostUnseenShare = 0.1;
// Of the counted products' time. With more, the steps' FLOPs would be too low.
constexpr double kMostUncountedShare = 0.05;

std::uint64_t unsigned_ns(std::int64_t ns) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(ns, 0));
}

// Why the steps have no FLOPs; empty when they have.
std::string why_no_flops(const AnalysedEvents& analysed) {
  const ProductCalls& products = analysed.products;
  if (analysed.coverage.is_sampled) return "events are missing from the trace";
  if (analysed.coverage.may_lack_device) return "the trace has no kernels";
  if (products.calls.empty())
    return "the trace has no matrix multiplication with its shapes, which record_shapes=True adds";
  Seconds counted{};
  for (const ProductCall& call : products.calls) counted += call.time;
  if (products.uncounted <= kMostUncountedShare * counted) return "";
  return "the trace does not give the FLOPs of " + printable(products.uncounted_name.substr(0, 80));
}

class TraceConverter {
 public:
  TraceConverter(const AnalysedEvents& analysed, std::span<const TraceStep> steps,
                 const TracePhases& phases, const TimeAccountant& accountant, bool is_on_timeline)
      : analysed_(analysed),
        events_(analysed.events),
        steps_(steps),
        phases_(phases),
        paths_(phases.paths.list()),
        accountant_(accountant),
        is_on_timeline_(is_on_timeline),
        why_no_flops_(why_no_flops(analysed)),
        flops_(steps.size()),
        calls_(steps.size()) {}

  std::string convert() {
    add_sections();
    add_collectives();
    const std::optional<ProcessBasis> basis = count_flops();
    for (std::size_t place = 0; place < steps_.size(); ++place) add_step(place);
    add_profile();
    const Identity identity = make_identity();
    const Declarations declared{.flops_note = FlopsNote{.text = why_no_flops_},
                                .is_automatic = true};
    return FlushEncoder().encode(
        {.identity = identity,
         .delta = delta_,
         .paths = paths_,
         .basis = basis,
         .declared = declared,
         .status = {.unix_s = identity.process.started_unix_s + events_.extent().time().count(),
                    .now_ns = unsigned_ns(events_.extent().ns()),
                    .ended = true}});
  }

 private:
  [[nodiscard]] std::optional<std::size_t> step_at(std::int64_t host_time) const {
    const auto step = std::ranges::upper_bound(steps_, host_time, {},
                                               [](const TraceStep& each) { return each.host.end; });
    if (step == steps_.end() || host_time < step->host.start) return std::nullopt;
    return step - steps_.begin();
  }

  // Where there are steps, what is outside them is left out, as it may be cut short.
  bool add_call(const PathRange& call, std::int64_t self_ns) {
    const std::optional<std::size_t> step = step_at(call.start + (call.ns() / 2));
    if (!step && !steps_.empty()) return false;
    if (step) ++calls_[*step][call.path];
    delta_.recorded.sections[{.group = kSteppingThreads, .path = call.path}].add(
        unsigned_ns(call.ns()), unsigned_ns(self_ns));
    return true;
  }

  void add_sections() {
    for (const PhaseCall& call : phases_.calls) add_call(call, call.self_ns);
    if (steps_.empty() && is_on_timeline_) add_device_times();
  }

  // Without steps, nothing else shows a section's time on the device.
  void add_device_times() {
    std::vector<std::pair<std::int64_t, Seconds>> launched{{events_.extent().start - 1, Seconds{}}};
    for (const DeviceEvent& event : events_.device_events()) {
      if (event.launch) launched.emplace_back(event.launch->start, event.time());
    }
    std::ranges::sort(launched);
    for (std::size_t at = 1; at < launched.size(); ++at)
      launched[at].second += launched[at - 1].second;
    const auto before = [&](std::int64_t time) {
      return std::prev(std::ranges::lower_bound(launched, time, {},
                                                [](const auto& each) { return each.first; }))
          ->second;
    };
    for (const PhaseCall& call : phases_.calls) {
      const std::uint64_t ns = to_ns(before(call.end) - before(call.start));
      if (ns > 0) delta_.recorded.device.sections[call.path].add(ns, ns);
    }
  }

  void add_collectives() {
    const PathId path = accountant_.collectives_path();
    for (const DeviceEvent& event : events_.device_events()) {
      if (path == kRootPath || event.role != NameRole::collective_kernel) continue;
      const TimeRange launch = event.launch.value_or(TimeRange{event.start, event.start});
      if (add_call({launch, path}, launch.ns()))
        delta_.recorded.device.sections[path].add(unsigned_ns(event.ns()), unsigned_ns(event.ns()));
    }
  }

  std::optional<ProcessBasis> count_flops() {
    if (!why_no_flops_.empty() || steps_.empty()) return std::nullopt;
    std::map<TextId, double> by_dtype;
    for (const ProductCall& call : analysed_.products.calls) {
      by_dtype[call.dtype] += call.flops;
      if (const auto step = step_at(call.start)) accumulate(flops_[*step], call.flops);
    }
    const auto most =
        std::ranges::max_element(by_dtype, {}, [](const auto& one) { return one.second; });
    Basis basis{.peak = {},
                .devices = std::max<std::uint64_t>(analysed_.timeline.devices, 1),
                .convention = "of products, by their recorded shapes; causal attention halved"};
    Peak& peak = basis.peak;
    peak.device = events_.device_events().empty() ? "the traced CPU" : events_.device_name();
    if (peak.device.empty()) peak.device = "the traced GPU";
    peak.dtype = analysed_.products.dtypes[most->first];
    peak.flops = published_peak(events_.device_name(), peak.dtype);
    if (peak.flops) {
      peak.flops_source = "table";
    } else {
      peak.hint = "No " + peak.dtype + " peak is known for " + peak.device + ".";
    }
    return ProcessBasis{.basis = basis, .share_id = ""};
  }

  // With the time of the sections inside each, and with the gaps.
  [[nodiscard]] TimeSplit split_of(const NsByPath& times,
                                   const std::map<PathId, std::uint64_t>& calls = {}) const {
    std::map<PathId, Share> shares;
    for (const auto& [own, ns] : times) {
      for (PathId path = own; path != kRootPath; path = paths_[path].parent)
        shares[path].ns += unsigned_ns(ns);
    }
    for (const auto& [path, count] : calls) shares[path].calls = count;
    TimeSplit split{.ns = unsigned_ns(total_of(times)), .split = {}};
    for (const auto& [path, share] : shares)
      split.split.push_back({.path = path, .ns = share.ns, .calls = share.calls});
    return split;
  }

  [[nodiscard]] std::uint64_t since_start(std::int64_t time) const {
    return unsigned_ns(time - events_.extent().start);
  }

  [[nodiscard]] StepRow row_of(std::size_t place) const {
    const TraceStep& step = steps_[place];
    TimeAccount account = accountant_.account(step.timeline);
    StepRow row;
    row.index = row.slowest_index = step.index;
    row.count = 1;
    row.start_ns = since_start(step.timeline.start);
    row.total_ns = row.slowest_ns = row.unattributed_ns = unsigned_ns(step.timeline.ns());
    row.work.flops = flops_[place];
    row.is_warmup = step.is_warmup;
    for (const Share& share : split_of(account.all, calls_[place]).split) {
      const PathEntry& entry = paths_[share.path];
      (entry.kind == PathKind::gap ? row.gaps : row.split).push_back(share);
      if (entry.kind != PathKind::gap && entry.parent == kRootPath)
        row.unattributed_ns = minus_or_zero(row.unattributed_ns, share.ns);
    }
    if (!is_on_timeline_) return row;
    if (account.collectives_ns > 0)
      row.device = {
          {.path = accountant_.collectives_path(), .ns = unsigned_ns(account.collectives_ns)}};
    DeviceTimeline& timeline = row.timeline.emplace();
    timeline.steps = 1;
    timeline.host_start_ns = since_start(step.host.start);
    timeline.host = split_of(accountant_.on_host(step.host), calls_[place]);
    timeline.idle = split_of(account.idle);
    timeline.launching = split_of(account.losses[LossKind::launches]);
    return row;
  }

  void add_step(std::size_t place) {
    StepRow row = row_of(place);
    RecordedTotals& recorded = delta_.recorded;
    const StepRange range{.steps = 1,
                          .start_ns = row.start_ns,
                          .end_ns = row.start_ns + row.total_ns,
                          .wall_ns = row.total_ns,
                          .work = row.work};
    const DeviceSplit device{.shares = std::exchange(row.device, {}), .timed_ns = {}};
    recorded.steps.durations.add(row.total_ns, 0);
    recorded.steps.sum.merge(row);
    recorded.steps.wall_ns += row.total_ns;
    recorded.steps.end_ns = range.end_ns;
    recorded.device.in_steps.merge(device);
    const bool has_compiled = std::ranges::any_of(row.split, [&](const Share& share) {
      return stage_by_name(paths_[share.path].name) == Stage::compile;
    });
    if (row.is_warmup) recorded.rate_windows.warmup.merge(range);
    if (row.is_steady(has_compiled)) {
      recorded.rate_windows.run.merge(range);
    } else {
      recorded.steps.unsteady.add(row, row.total_ns);
      recorded.device.in_unsteady_steps.merge(device);
    }
    row.device = device.shares;
    delta_.rows.add(std::move(row));
  }

  void add_profile() {
    OperatorProfile profile = sum_operators(analysed_);
    profile.reason = OperatorProfile::Reason::trace;
    profile.first_step = steps_.empty() ? 0 : steps_.front().index;
    // A cut trace has the operators of more steps than it has whole, and kernels of yet others.
    profile.steps = analysed_.coverage.is_cut ? 0 : steps_.size();
    profile.wall =
        profile.steps == 0 ? events_.extent().time() : to_seconds(delta_.recorded.steps.wall_ns);
    const Seconds whole = profile.device ? profile.device->span : events_.extent().time();
    if (const Seconds outside = whole - profile.wall; outside > profile.wall / 20) {
      profile.note += (profile.note.empty() ? "" : " ") +
                      ("The trace also holds " + format_time(outside)) +
                      " outside its steps, whose operators and kernels are counted with theirs.";
    }
    delta_.observed.operator_profiles.push_back(std::move(profile));
  }

  [[nodiscard]] Identity make_identity() const {
    Identity identity;
    Process& process = identity.process;
    process.host = repair_utf8(events_.header.host);
    process.pid = parse_number<std::uint32_t>(events_.loop().process).value_or(0);
    process.rank = events_.header.rank;
    process.world_size = events_.header.world_size;
    process.device = events_.device_name();
    process.started_unix_s = started_unix_s(events_);
    if (is_on_timeline_) process.definitions.emplace_back(kDeviceTimeline.name);
    return identity;
  }

  const AnalysedEvents& analysed_;
  const ProfilerEvents& events_;
  std::span<const TraceStep> steps_;
  const TracePhases& phases_;
  const PathList& paths_;
  const TimeAccountant& accountant_;
  const bool is_on_timeline_;
  const std::string why_no_flops_;
  // By step.
  std::vector<std::optional<double>> flops_;
  std::vector<std::map<PathId, std::uint64_t>> calls_;
  Delta delta_;
};

}  // namespace

bool shows_idle_time(const TraceLosses& losses) {
  return losses.has_device && !losses.coverage.is_sampled &&
         losses.lost(LossKind::unseen) < kMostUnseenShare * losses.seconds;
}

double started_unix_s(const ProfilerEvents& events) {
  return (static_cast<double>(events.header.base_unix_ns) +
          static_cast<double>(events.extent().start)) /
         1e9;
}

std::string convert_trace(const AnalysedEvents& analysed, std::span<const TraceStep> steps,
                          const TracePhases& phases, const TimeAccountant& accountant,
                          bool is_on_timeline) {
  return TraceConverter(analysed, steps, phases, accountant, is_on_timeline).convert();
}

}  // namespace stepwatch::detail
