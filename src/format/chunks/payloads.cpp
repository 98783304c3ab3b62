#include "format/chunks/payloads.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "data/drops.hpp"
#include "format/chunks/profile_payloads.hpp"
#include "format/encoding/framing.hpp"
#include "format/encoding/values.hpp"
#include "system/secrets.hpp"

namespace stepwatch::detail {
namespace {

void write_device(ByteWriter& out, const DeviceTotals& device) {
  out.number(device.sections.size());
  for (const auto& [path, stats] : device.sections) {
    out.number(path);
    write_duration_stats(out, stats);
  }
  write_shares(out, device.in_steps.shares);
  for (const auto* streams : {&device.timed_ns, &device.in_steps.timed_ns}) {
    out.number(streams->size());
    for (const auto& [label, ns] : *streams) {
      out.text(label);
      out.number(ns);
    }
  }
  write_optional_count(out, device.pending);
}

DeviceTotals read_device(ByteReader& in, PathList& paths) {
  DeviceTotals device;
  for (std::size_t left = in.length(); left > 0; --left) {
    const PathId path = known_path(in.number(), paths);
    const DurationStats stats = read_duration_stats(in);
    if (stats.count != 0) device.sections[path].merge(stats);
  }
  read_shares(in, paths, device.in_steps.shares);
  for (auto* streams : {&device.timed_ns, &device.in_steps.timed_ns}) {
    for (std::size_t left = in.length(); left > 0; --left) {
      std::uint64_t& ns = (*streams)[repair_utf8(in.text())];
      ns = in.number();
    }
  }
  device.pending = read_optional_count(in);
  return device;
}

constexpr std::array kStretches{&RateWindows::warmup, &RateWindows::run, &RateWindows::window,
                                &RateWindows::now};
constexpr std::array kPeakTexts{&Peak::device, &Peak::dtype, &Peak::flops_source,
                                &Peak::bandwidth_source, &Peak::hint};

void write_rates(ByteWriter& out, const RecordedTotals& recorded) {
  for (const auto range : kStretches) write_step_range(out, recorded.rate_windows.*range);
  out.number(recorded.metered.size());
  for (const auto& [path, totals] : recorded.metered) {
    out.number(path);
    out.number(totals.calls);
    write_cost(out, totals.cost);
    out.number(totals.flops_ns);
    out.number(totals.bytes_ns);
  }
}

void read_rates(ByteReader& in, RecordedTotals& recorded, PathList& paths) {
  for (const auto range : kStretches) recorded.rate_windows.*range = read_step_range(in);
  for (std::size_t left = in.length(); left > 0; --left) {
    MeteredTotals& totals = recorded.metered[known_path(in.number(), paths)];
    totals = {.calls = in.number(),
              .cost = read_cost(in),
              .flops_ns = in.number(),
              .bytes_ns = in.number()};
  }
}

// One from a later release is read as a section.
PathKind read_kind(ByteReader& in) {
  const std::uint64_t stored = in.number();
  const bool known = stored <= static_cast<std::uint64_t>(PathKind::gap);
  return known ? static_cast<PathKind>(stored) : PathKind::section;
}

bool is_part_of(const DurationStats& part, const DurationStats& whole) {
  return part.total_ns <= whole.total_ns &&
         std::ranges::all_of(part.buckets, [&](const Bucket& own) {
           const auto same = std::ranges::find_if(
               whole.buckets, [&](const Bucket& each) { return each.index == own.index; });
           return same != whole.buckets.end() && own.count <= same->count;
         });
}

std::size_t depth_of(const PathList& paths, PathId id) {
  std::size_t depth = 0;
  for (; id != kRootPath; id = paths[id].parent) ++depth;
  return depth;
}

}  // namespace

std::string encode_identity(const Identity& identity) {
  const Process& process = identity.process;
  ByteWriter out;
  out.text(identity.run_id);
  out.text(process.host);
  out.number(static_cast<std::uint64_t>(process.pid));
  out.number(static_cast<std::uint64_t>(process.parent_pid));
  write_optional(out, process.rank);
  write_optional(out, process.world_size);
  out.text(process.device);
  out.real(process.started_unix_s);
  out.number(identity.start_ns);
  out.number(process.command.size());
  for (const std::string& argument : process.command) out.text(argument);
  out.number(process.definitions.size());
  for (const std::string& name : process.definitions) out.text(name);
  return out.bytes();
}

Identity decode_identity(std::string_view payload) {
  ByteReader in(payload);
  Identity identity;
  Process& process = identity.process;
  identity.run_id = repair_utf8(in.text());
  process.host = repair_utf8(in.text());
  process.pid = static_cast<std::int64_t>(in.number());
  process.parent_pid = static_cast<std::int64_t>(in.number());
  process.rank = read_optional(in, "the rank");
  process.world_size = read_optional(in, "the world size");
  process.device = repair_utf8(in.text());
  process.started_unix_s = in.real();
  if (!std::isfinite(process.started_unix_s)) throw Malformed("the start is not a time");
  identity.start_ns = in.number();
  for (std::size_t left = in.length(); left > 0; --left) {
    process.command.push_back(repair_utf8(in.text()));
  }
  process.command = mask_secrets(std::move(process.command));  // 0.1.0 saved them
  for (std::size_t left = in.at_end() ? 0 : in.length(); left > 0; --left)
    process.definitions.push_back(read_name(in));
  return identity;
}

std::string encode_paths(const PathList& paths, std::size_t first) {
  ByteWriter out;
  out.number(first);
  out.number(paths.size() - first);
  for (const PathEntry& entry : std::span(paths).subspan(first)) {
    out.number(entry.parent);
    write_optional(out, entry.layer);
    out.text(entry.name);
    out.number(static_cast<std::uint64_t>(entry.kind));
  }
  return out.bytes();
}

void decode_paths(std::string_view payload, PathList& into) {
  ByteReader in(payload);
  std::uint64_t id = in.number();
  for (std::size_t left = in.length(); left > 0; --left, ++id) {
    const PathId own = known_path(id, into);
    PathEntry entry{.parent = static_cast<PathId>(in.number_below(own, "a parent")),
                    .layer = read_optional(in, "a layer").value_or(kNoLayer),
                    .name = read_name(in),
                    .kind = read_kind(in)};
    if (depth_of(into, entry.parent) >= kMaxDepth) throw Malformed("a path is too deep");
    into[own] = std::move(entry);
  }
}

std::string encode_statistics(const RecordedTotals& recorded,
                              std::span<const GroupMove> group_moves) {
  ByteWriter out;
  out.number(recorded.sections.size());
  for (const auto& [key, stats] : recorded.sections) {
    out.number(key.group);
    out.number(key.path);
    write_duration_stats(out, stats);
  }
  out.number(group_moves.size());
  for (const GroupMove& move : group_moves) {
    out.number(move.from);
    out.number(move.into);
  }
  out.number(recorded.counters.size());
  for (const auto& [name, value] : recorded.counters) {
    out.text(name);
    out.number(value.whole);
    out.real(value.real);
  }
  out.number(recorded.gauges.size());
  for (const auto& [name, value] : recorded.gauges) {
    out.text(name);
    out.real(value);
  }
  write_duration_stats(out, recorded.steps.durations);
  write_row(out, recorded.steps.sum, {});
  out.number(recorded.steps.wall_ns);
  out.number(recorded.steps.end_ns);
  write_device(out, recorded.device);
  out.number(kDroppedFields.size());
  for (const DroppedField& field : kDroppedFields) out.number(recorded.dropped.*field.member);
  write_rates(out, recorded);
  write_notes(out, recorded.profile);
  out.number(recorded.own_cost_ns);
  out.number(recorded.step_excess_ns);
  write_row_tail(out, recorded.steps.sum);
  write_duration_stats(out, recorded.steps.excluded);
  write_shares(out, recorded.steps.outside.gaps);
  write_shares(out, recorded.steps.outside.setup);
  return out.bytes();
}

Statistics decode_statistics(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  Statistics statistics;
  RecordedTotals& recorded = statistics.recorded;
  for (std::size_t left = in.length(); left > 0; --left) {
    const SectionKey key{.group = in.number(), .path = known_path(in.number(), paths)};
    const DurationStats stats = read_duration_stats(in);
    if (stats.count != 0) recorded.sections[key].merge(stats);
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    const GroupMove move{.from = in.number(),
                         .into = in.number_below(kFirstUndecidedGroup, "a group of threads")};
    if (move.from < kFirstUndecidedGroup) throw Malformed("a group of threads is out of range");
    statistics.group_moves.push_back(move);
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    CounterValue& value = recorded.counters[read_name(in)];
    value = {.whole = in.number(), .real = in.real()};
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    double& value = recorded.gauges[read_name(in)];
    value = in.real();
  }
  recorded.steps.durations = read_duration_stats(in);
  read_next_row(in, paths, recorded.steps.sum);
  recorded.steps.wall_ns = in.number();
  recorded.steps.end_ns = in.number();
  recorded.device = read_device(in, paths);
  const std::size_t kinds = in.length();
  for (std::size_t kind = 0; kind < kinds; ++kind) {
    const std::uint64_t count = in.number();
    if (kind < kDroppedFields.size()) recorded.dropped.*kDroppedFields[kind].member = count;
  }
  read_rates(in, recorded, paths);
  recorded.profile = read_notes(in);
  recorded.own_cost_ns = in.number();
  recorded.step_excess_ns = in.number();
  if (in.at_end()) return statistics;
  read_row_tail(in, paths, recorded.steps.sum);
  recorded.steps.excluded = read_duration_stats(in);
  if (!is_part_of(recorded.steps.excluded, recorded.steps.durations))
    throw Malformed("an excluded step is not among the steps");
  read_shares(in, paths, recorded.steps.outside.gaps);
  read_shares(in, paths, recorded.steps.outside.setup);
  return statistics;
}

std::string encode_basis(const ProcessBasis& basis) {
  const Peak& peak = basis.basis.peak;
  ByteWriter out;
  for (const auto text : kPeakTexts) out.text(peak.*text);
  out.text(basis.basis.convention);
  out.text(basis.share_id);
  write_cost(out, {.flops = peak.flops, .bytes = peak.bandwidth});
  out.number(basis.basis.devices);
  out.number(basis.basis.dtype_assumed ? 1 : 0);
  return out.bytes();
}

ProcessBasis decode_basis(std::string_view payload) {
  ByteReader in(payload);
  ProcessBasis basis;
  Peak& peak = basis.basis.peak;
  for (const auto text : kPeakTexts) peak.*text = repair_utf8(in.text());
  basis.basis.convention = repair_utf8(in.text());
  basis.share_id = in.text();
  const Cost second = read_cost(in);
  peak.flops = second.flops;
  peak.bandwidth = second.bytes;
  basis.basis.devices = in.number();
  basis.basis.dtype_assumed = in.number() != 0;
  return basis;
}

void append_steps(std::string& bytes, std::span<const StepRow> rows) {
  constexpr std::size_t kRowsToAChunk = 256;
  while (!rows.empty()) {
    const std::span<const StepRow> part = rows.first(std::min(rows.size(), kRowsToAChunk));
    ByteWriter out;
    out.number(part.size());
    const StepRow zeros;
    const StepRow* before = &zeros;
    for (const StepRow& row : part) write_row(out, row, *std::exchange(before, &row));
    for (const StepRow& row : part) write_row_tail(out, row);
    append_chunk(bytes, kStepsChunk, out.bytes());
    rows = rows.subspan(part.size());
  }
}

void decode_steps(std::string_view payload, PathList& paths,
                  const std::function<void(const StepRow&)>& take) {
  ByteReader in(payload);
  const std::size_t count = in.length();
  // The tails follow the last row. Reading the rows twice finds them without keeping any row.
  ByteReader tails = in;
  StepRow row;
  for (std::size_t left = count; left > 0; --left) read_next_row(tails, paths, row);
  row = {};
  for (std::size_t left = count; left > 0; --left) {
    read_next_row(in, paths, row);
    read_row_tail(tails, paths, row);
    take(row);
  }
}

std::string encode_status(const Status& status) {
  ByteWriter out;
  out.real(status.unix_s);
  out.number(status.now_ns);
  out.number(status.ended ? 1 : 0);
  out.number(status.open.size());
  for (const OpenSpans& open : status.open) {
    for (const std::uint64_t value :
         {std::uint64_t{open.path}, open.thread, open.count, open.mean_age_ns}) {
      out.number(value);
    }
  }
  out.number(status.step ? 1 : 0);
  if (const std::optional<OpenStep>& step = status.step) {
    out.number(step->age_ns);
    out.number(step->thread);
    out.number(step->between_loops ? 1 : 0);
    write_optional_count(out, step->stall_after_ns);
    for (const bool flag : {step->is_first, step->excluded, step->is_under_way})
      out.number(flag ? 1 : 0);
    write_optional_count(out, step->quiet_ns);
  }
  write_optional_count(out, status.peak_memory.resident);
  write_optional_count(out, status.peak_memory.gpu);
  return out.bytes();
}

Status decode_status(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  Status status{.unix_s = in.real(),
                .now_ns = in.number(),
                .ended = in.number() != 0,
                .open = {},
                .step = {}};
  for (std::size_t left = in.length(); left > 0; --left) {
    status.open.push_back({.path = known_path(in.number(), paths),
                           .thread = in.number(),
                           .count = in.number(),
                           .mean_age_ns = in.number()});
  }
  if (!in.at_end() && in.number() != 0) {
    status.step = {.age_ns = in.number(),
                   .thread = in.number(),
                   .between_loops = in.number() != 0,
                   .stall_after_ns = read_optional_count(in)};
    if (in.at_end()) return status;
    OpenStep& step = *status.step;
    for (bool* flag : {&step.is_first, &step.excluded, &step.is_under_way})
      *flag = in.number() != 0;
    step.quiet_ns = read_optional_count(in);
  }
  if (!in.at_end())
    status.peak_memory = {.resident = read_optional_count(in), .gpu = read_optional_count(in)};
  return status;
}

}  // namespace stepwatch::detail
