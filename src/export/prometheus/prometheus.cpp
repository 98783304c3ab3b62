#include "export/prometheus/prometheus.hpp"

#include <algorithm>
#include <array>
#include <stepwatch/run.hpp>

#include "base/lists.hpp"
#include "base/output_file.hpp"
#include "base/sums.hpp"
#include "data/finding_catalogue.hpp"
#include "export/spelling.hpp"
#include "run/ranks.hpp"

namespace stepwatch {
namespace detail {
namespace {

// The bounds never change: histograms merge only where theirs are the same.
std::vector<std::uint64_t> decades(std::uint64_t first_ns, std::uint64_t last_ns,
                                   std::initializer_list<std::uint64_t> tenths) {
  std::vector<std::uint64_t> bounds;
  for (std::uint64_t decade = first_ns; decade < last_ns; decade *= 10) {
    for (const std::uint64_t tenth : tenths) bounds.push_back(decade / 10 * tenth);
  }
  bounds.push_back(last_ns);
  return bounds;
}

// 100 us to 1,000 s, for the few histograms that quantiles are taken from.
std::vector<std::uint64_t> fine_bounds() {
  return decades(100'000, 1'000'000'000'000, {10, 15, 20, 30, 50, 70});
}

// 10 us to 100 s.
std::vector<std::uint64_t> section_bounds() {
  return decades(10'000, 100'000'000'000, {10, 20, 50});
}

// The last two are only a run's, so that a process may label itself with them.
constexpr std::array<std::string_view, 16> kOwnLabels{
    "le",     "quantile", "section",    "depth",       "name",  "reason", "kind", "severity",
    "device", "dtype",    "convention", "peak_source", "state", "of",     "run",  "rank"};

template <class Table, class Source>
void add_gauges(MetricSet& set, const Table& table, const Source& source) {
  for (const auto& figure : table) set.gauge(metric_of(figure), figure.value(source));
}

// The `most` entries that `order` puts first. The rest are counted.
template <class Map, class Order>
auto leading_entries(MetricSet& set, const char* what, const Map& all, std::size_t most,
                     Order order) {
  auto kept = to_vector(all, [](const auto& entry) { return &entry; });
  if (kept.size() > most) {
    std::ranges::stable_sort(kept, {}, [&](const auto* entry) { return order(*entry); });
    kept.resize(most);
  }
  set.gauge({"names_left_out", "Names that have no series, because there are over max_names."},
            static_cast<double>(all.size() - kept.size()), {{"of", what}});
  return kept;
}

void add_step_metrics(MetricSet& set, const StepStats& steps) {
  set.histogram({"step_duration_seconds", "The duration of steps."}, steps, fine_bounds());
  if (steps.count() == 0) return;
  set.counter({"step_unattributed_seconds_total", "Time in steps that was in no section."},
              steps.unattributed);
  set.counter({"step_overlap_seconds_total", "Time in steps that sections counted twice."},
              steps.overlap);
  set.counter({"step_device_idle_seconds_total", "Time in steps in which the device had no work."},
              steps.device_idle);
  set.counter({"step_device_launching_seconds_total",
               "Time in steps in which the device ran work as fast as the host launched it."},
              steps.device_launching);
  for (const WorkField& field : kWorkFields)
    set.counter(metric_of(field), steps.work.*field.member);
}

void add_rate_metrics(MetricSet& set, const ThroughputStats& throughput) {
  add_gauges(set, kRateFigures, throughput.window);
  if (!throughput.basis) return;
  const Basis& basis = *throughput.basis;
  const auto of_all_devices = [&](std::optional<double> peak) {
    return peak ? std::optional(*peak * static_cast<double>(basis.devices)) : std::nullopt;
  };
  set.gauge({"peak_flops_per_second", "The peak of all the devices together."},
            of_all_devices(basis.peak.flops));
  set.gauge({"peak_bytes_per_second", "The memory bandwidth of all the devices together."},
            of_all_devices(basis.peak.bandwidth));
  set.gauge({"basis_info", "What MFU is worked out from."}, 1,
            {{"device", basis.peak.device},
             {"dtype", basis.peak.dtype},
             {"peak_source", basis.peak.flops_source},
             {"convention", basis.convention}});
}

void add_section_metrics(MetricSet& set, const Snapshot& snapshot, std::size_t most) {
  const std::vector<std::uint64_t> bounds = section_bounds();
  // One that is open across steps has time in them before it has a finished call.
  std::map<Path, Seconds> totals;
  for (const auto& [path, share] : snapshot.steps.split) totals[path] = share.time;
  for (const auto& [path, stats] : snapshot.sections)
    totals[path] = std::max({totals[path], stats.total(), stats.device.total()});
  const auto outermost_then_longest = [](const auto& entry) {
    return std::pair(entry.first.size(), -entry.second);
  };
  for (const auto* entry : leading_entries(set, "sections", totals, most, outermost_then_longest)) {
    const Path& path = entry->first;
    const MetricLabels labels{{"section", slashed(path)}, {"depth", std::to_string(path.size())}};
    if (const auto share = snapshot.steps.split.find(path); share != snapshot.steps.split.end()) {
      set.counter({"step_section_seconds_total", "A section's part of the steps."},
                  share->second.time, labels);
    }
    if (const auto& steady = snapshot.steps.steady; steady && steady->split.contains(path)) {
      set.gauge({"step_section_ratio", "A section's share of the steady steps."},
                ratio(steady->split.at(path).time.count(), steady->total().count()), labels);
    }
    const SectionStats* stats = snapshot.find(path);
    if (stats == nullptr) continue;
    set.histogram({"section_duration_seconds", "The host time of a section's calls."}, *stats,
                  bounds, labels);
    set.counter({"section_self_seconds_total", "A section's host time, without its children's."},
                stats->self(), labels);
    if (stats->device.count() == 0) continue;
    set.histogram({"section_device_duration_seconds", "The device time of a section's calls."},
                  stats->device, bounds, labels);
  }
}

// Its backslashes are doubled, to tell them from those of a control character that is spelled out.
MetricLabels name_label(const std::string& name) { return {{"name", escaped(name, "\\")}}; }

void add_value_metrics(MetricSet& set, const Snapshot& snapshot, std::size_t most) {
  const auto largest = [](const auto& entry) { return -entry.second.value(); };
  for (const auto* entry : leading_entries(set, "counters", snapshot.counters, most, largest)) {
    set.counter({"events_total", "The sum of what bump() was given."}, entry->second.value(),
                name_label(entry->first));
  }
  const auto shortest_name = [](const auto& entry) { return entry.first.size(); };
  for (const auto* entry : leading_entries(set, "gauges", snapshot.gauges, most, shortest_name))
    set.gauge({"value", "What gauge() was last given."}, entry->second, name_label(entry->first));
}

void add_finding_metrics(MetricSet& set, const std::vector<Finding>& found) {
  std::map<std::pair<std::string, Severity>, double> counts;
  std::optional<double> slowdown;
  bool stalled = false;
  for (const Finding& finding : found) {
    ++counts[{finding.kind, finding.severity}];
    if (finding.end_step) continue;
    if (is_kind_of(kFindings.sudden_slowdown, finding))
      slowdown = std::max(slowdown, finding.ratio);
    stalled = stalled || is_kind_of(kFindings.stall, finding);
  }
  for (const auto& [key, count] : counts) {
    set.gauge({"findings", "Findings, whether they are over or not."}, count,
              {{"kind", key.first}, {"severity", std::string(to_string(key.second))}});
  }
  set.gauge({"slowdown_ratio", "How many times slower steps are, while a slowdown lasts."},
            slowdown);
  if (stalled) set.gauge({"stalled", "1 while a stall lasts."}, 1);
}

void add_snapshot_metrics(MetricSet& set, const Snapshot& snapshot, std::size_t most) {
  add_step_metrics(set, snapshot.steps);
  add_rate_metrics(set, snapshot.throughput);
  add_section_metrics(set, snapshot, most);
  add_value_metrics(set, snapshot, most);
  for (const RequestField& field : kRequestFields) {
    const Distribution& times = snapshot.requests.*field.member;
    if (times.count() > 0) set.histogram(metric_of(field), times, fine_bounds());
  }
  for (const DroppedField& field : kDroppedFields) {
    set.counter({"dropped_total", "What was not recorded as it was given."},
                static_cast<double>(snapshot.dropped.*field.member), {{"reason", field.key}});
  }
  set.counter({"own_cost_seconds_total", "An estimate of what the sections cost to record."},
              snapshot.own_cost);
}

void add_rank_metrics(MetricSet& set, const Rank& rank) {
  const StepStats& steps = rank.steps;
  const MetricLabels labels{{"rank", std::to_string(rank.rank)}};
  set.counter({"rank_steps_total", "A rank's steps."}, static_cast<double>(steps.count()), labels);
  set.counter({"rank_step_seconds_total", "A rank's time in steps."}, steps.total(), labels);
  set.counter({"rank_data_wait_seconds_total", "A rank's wait for data."}, steps.data_wait(),
              labels);
  set.counter({"rank_communication_seconds_total", "A rank's wait in collectives."},
              steps.communication(), labels);
  set.counter({"rank_tokens_total", "A rank's tokens."}, steps.work.tokens, labels);
}

void add_run_metrics(MetricSet& set, const Run& run) {
  set.gauge({"run_info", "Which run this is."}, 1, {{"run", run.id}});
  std::map<std::string, double> states{{"ended", 0}, {"restarted", 0}, {"unended", 0}};
  std::optional<double> last_flush;
  for (std::size_t place = 0; place < run.processes.size(); ++place) {
    const Process& process = run.processes[place];
    const char* unless_ended = was_restarted(run, place) ? "restarted" : "unended";
    ++states[process.ended ? "ended" : unless_ended];
    last_flush = std::max(last_flush, std::optional(process.flushed_unix_s));
  }
  for (const auto& [state, count] : states) {
    set.gauge({"processes", "The run's processes. An unended one is running, or was killed."},
              count, {{"state", state}});
  }
  set.gauge({"last_flush_timestamp_seconds", "When a process last wrote its file."}, last_flush);
  set.gauge({"missing_ranks", "Ranks of the world size that have no file."},
            static_cast<double>(run.missing_ranks.size()));
  add_gauges(set, kRunFigures, run.headline);
  if (run.goodput) add_gauges(set, kGoodputFigures, *run.goodput);
  for (const Rank& rank : run.ranks) add_rank_metrics(set, rank);
}

}  // namespace

Metric metric_named(const std::string& prefix, const Figure& figure) {
  std::string name = prefix + figure.key;
  const auto end_in = [&](std::string_view short_form, const char* unit) {
    if (name.ends_with(short_form)) name.resize(name.size() - short_form.size());
    name += unit;
  };
  if (figure.unit.form == Unit::Form::time) end_in("_s", "_seconds");
  if (figure.unit.form == Unit::Form::percent) end_in("_share", "_ratio");
  if (name.ends_with("_per_s")) end_in("_per_s", "_per_second");
  return {name, figure.help};
}

void check_for_runs(const PrometheusOptions& options) {
  const MetricSet checked(options.labels, kOwnLabels);
}

std::vector<MetricFamily> metrics_of(const Snapshot& snapshot, const std::vector<Finding>& found,
                                     const PrometheusOptions& options) {
  MetricSet set(options.labels, std::span(kOwnLabels).first(kOwnLabels.size() - 2));
  add_snapshot_metrics(set, snapshot, options.max_names);
  add_finding_metrics(set, found);
  return std::move(set).take();
}

}  // namespace detail

std::string to_prometheus(const Run& run, const PrometheusOptions& options) {
  detail::MetricSet set(options.labels, detail::kOwnLabels);
  detail::add_snapshot_metrics(set, run.snapshot, options.max_names);
  detail::add_finding_metrics(set, findings(run));
  detail::add_run_metrics(set, run);
  return detail::metrics_text(std::move(set).take());
}

void write_prometheus(const std::string& path, const Run& run, const PrometheusOptions& options) {
  detail::replace_file(path, to_prometheus(run, options));
}

}  // namespace stepwatch
