// All of one process's steps as a track, with counters of their time and work.
#include <algorithm>
#include <map>
#include <utility>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "data/steps/step_rows.hpp"
#include "export/trace/trace_tracks.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostSectionCounters = 8;
// A step is stretched to the sum of its sections, each of which was rounded.
constexpr TraceNs kStepOverrunNs = 256;
constexpr double kSpikeOverItsGroup = 1.5;

double mean_step_ns(const StepRow& row) {
  return static_cast<double>(row.total_ns) / static_cast<double>(row.count);
}

std::map<std::string, Seconds> top_level_split(const StepRow& row, const PathList& paths) {
  std::map<std::string, Seconds> split;
  for (const Share& share : row.split) {
    const PathEntry& entry = paths.at(share.path);
    if (entry.parent == kRootPath) split[entry.name] += to_seconds(share.ns);
  }
  return split;
}

std::vector<std::string> longest_top_level(const StepStats& steps) {
  std::vector<std::pair<Seconds, std::string>> found;
  for (const auto& [path, share] : steps.split) {
    if (path.size() == 1) found.emplace_back(share.time, path.front());
  }
  std::ranges::sort(found, std::greater());
  found.resize(std::min(found.size(), kMostSectionCounters));
  return to_vector(found, [](const auto& entry) { return entry.second; });
}

void write_step_arguments(JsonWriter& json, const StepRow& row) {
  json.field("step", row.index);
  json.field("steps", row.count);
  if (row.count > 1) {
    json.field("slowest_step", row.slowest_index);
    json.field("slowest_s", to_seconds(row.slowest_ns));
  }
  if (row.is_pending) json.field("pending", true);
  if (row.timeline) {
    json.field("host_s", to_seconds(row.timeline->host.ns));
    json.field("device_idle_s", to_seconds(row.timeline->idle.ns));
  }
  for (const WorkField& field : kWorkFields) {
    if (const auto amount = row.work.*field.member) json.field(field.key, *amount);
  }
}

class StepTrack {
 public:
  StepTrack(TraceWriter& writer, const TracedProcess& traced, const StepStats& of_run,
            std::uint64_t most_slices, const std::set<std::uint64_t>& alone)
      : writer_(writer),
        traced_(traced),
        steps_to_a_slice_(1 + (minus_or_zero(traced.process->step_count, 1) / most_slices)),
        alone_(alone),
        counted_(longest_top_level(of_run)) {}

  void add(const StepRow& row, const PathList& paths) {
    const auto next_alone = alone_.lower_bound(row.index);
    const bool is_alone = next_alone != alone_.end() && *next_alone - row.index < row.count;
    if (slowest_.count > 0 && slowest_.is_pending != row.is_pending) write_group(paths);
    if (is_alone) {
      if (row.timeline) write_on_host(row.index, *row.timeline);
      write_group(paths);
      write_row(row, paths);
      return;
    }
    if (slowest_.count == 0 || row.slowest_ns > slowest_.slowest_ns) {
      before_.merge(std::exchange(slowest_, row));
      before_.merge(std::exchange(after_, {}));
    } else {
      after_.merge(row);
    }
    if (before_.count + slowest_.count + after_.count >= steps_to_a_slice_) write_group(paths);
  }

  void write_group(const PathList& paths) {
    StepRow others = before_;
    others.merge(after_);
    if (others.count > 0 && mean_step_ns(slowest_) < kSpikeOverItsGroup * mean_step_ns(others)) {
      before_.merge(std::exchange(slowest_, {}));
      before_.merge(std::exchange(after_, {}));
    }
    for (StepRow* part : {&before_, &slowest_, &after_}) {
      if (part->count > 0) write_row(std::exchange(*part, {}), paths);
    }
  }

 private:
  // The host may be many steps ahead of `track_`, and its calls are where it was.
  void write_on_host(std::uint64_t index, const DeviceTimeline& timeline) {
    if (!host_track_) host_track_ = writer_.add_track(traced_.number, "steps on the host");
    const TraceNs start = traced_.zero + trace_ns(to_seconds(timeline.host_start_ns));
    TraceSlice slice{.name = "step",
                     .category = "host step",
                     .start = std::max(start, host_free_from_),
                     .arguments = [&](JsonWriter& json) { json.field("step", index); }};
    host_free_from_ = slice.end =
        std::max(start + trace_ns(to_seconds(timeline.host.ns)), slice.start);
    writer_.slice(*host_track_, slice);
  }

  void write_row(const StepRow& row, const PathList& paths) {
    if (!track_) track_ = writer_.add_track(traced_.number, "steps");
    const std::map<std::string, Seconds> split = top_level_split(row, paths);
    TraceNs start = traced_.zero + trace_ns(to_seconds(row.start_ns));
    // It has the host's times, and the device cannot have begun it before the last one ended.
    if (row.is_pending) start = std::max(start, free_from_);
    TraceSlice slice{.name = row.count == 1 ? "step" : "steps",
                     .category = "step",
                     .start = start,
                     .end = start + trace_ns(to_seconds(row.total_ns)),
                     .arguments = [&](JsonWriter& json) { write_step_arguments(json, row); }};
    // A device's clock is paired with the host's anew at each step, which shifts its start a
    // little.
    const TraceNs shift = row.timeline ? trace_ns(Seconds(mean_step_ns(row) / 2e9)) : 0;
    if (slice.start + rounding_ + shift >= free_from_ && slice.end >= free_from_) {
      slice.start = std::max(slice.start, free_from_);
      free_from_ = slice.end;
      rounding_ =
          kStepOverrunNs * static_cast<TraceNs>(std::min<std::uint64_t>(row.count, 1U << 30U));
      writer_.slice(*track_, slice);
    } else {  // several threads step side by side
      const std::uint64_t id = writer_.new_async_id();
      writer_.begin_async(*track_, id, slice);
      writer_.end_async(*track_, id, slice);
    }
    if (!row.is_pending) write_counters(row, split, slice.start);
  }

  void write_counters(const StepRow& row, const std::map<std::string, Seconds>& split,
                      TraceNs start) {
    const auto milliseconds_a_step = [&](Seconds time) {
      return static_cast<double>(trace_ns(time)) / 1e6 / static_cast<double>(row.count);
    };
    const Seconds duration = to_seconds(row.total_ns);
    writer_.counter(traced_.number, "step", "time (ms)", start, milliseconds_a_step(duration));
    if (const auto rate = ratio(row.work.tokens, duration.count()))
      writer_.counter(traced_.number, "step", "tokens a second", start, *rate);
    if (row.timeline) {
      writer_.counter(traced_.number, "step", "device idle (ms)", start,
                      milliseconds_a_step(to_seconds(row.timeline->idle.ns)));
    }
    for (const std::string& name : counted_) {
      const auto own = split.find(name);
      const double mean = own == split.end() ? 0 : milliseconds_a_step(own->second);
      // A counter keeps its value, so a section that is in few steps costs few events.
      if (std::exchange(last_counted_[name], mean) != mean)
        writer_.counter(traced_.number, "step time in", name + " (ms)", start, mean);
    }
  }

  TraceWriter& writer_;
  TracedProcess traced_;
  std::uint64_t steps_to_a_slice_;
  const std::set<std::uint64_t>& alone_;
  std::vector<std::string> counted_;  // the sections that have a counter
  std::optional<TraceTrack> track_;
  std::optional<TraceTrack> host_track_;
  TraceNs free_from_ = 0;
  TraceNs host_free_from_ = 0;
  TraceNs rounding_ = 0;  // by which the last slice may overrun the next
  std::map<std::string, double> last_counted_;

  // The group that is being gathered, split at its slowest row.
  StepRow before_;
  StepRow slowest_;
  StepRow after_;
};

}  // namespace

RunFile write_trace_steps(TraceWriter& writer, const TracedProcess& traced, const StepStats& of_run,
                          std::uint64_t most_slices, const std::set<std::uint64_t>& alone,
                          const std::function<void(const StepRow&)>& visit) {
  StepTrack track(writer, traced, of_run, most_slices, alone);
  RunFile file =
      stream_steps(*traced.process, false, [&](const StepRow& row, const PathList& paths) {
        track.add(row, paths);
        visit(row);
      });
  track.write_group(file.paths);
  return file;
}

}  // namespace stepwatch::detail
