#include "capture/payloads.hpp"

#include <climits>
#include <cmath>
#include <stepwatch/detail/buckets.hpp>
#include <utility>

#include "capture/bytes.hpp"
#include "record/drops.hpp"
#include "record/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kPathLimit = 1U << 16U;
constexpr std::uint64_t kBucketCountLimit = std::uint64_t{1} << 52U;
constexpr double kLargestWholeWork = 0x1p63;

void write_optional(ByteWriter& out, std::optional<int> value) {
  out.number(value && *value >= 0 ? static_cast<std::uint64_t>(*value) + 1 : 0);
}

std::optional<int> read_optional(ByteReader& in, const char* what) {
  const std::uint64_t stored = in.number_below(std::uint64_t{INT_MAX} + 2, what);
  return stored == 0 ? std::nullopt : std::optional(static_cast<int>(stored - 1));
}

std::string read_name(ByteReader& in) {
  const std::string_view name = in.text();
  if (const char* fault = name_fault(name)) throw Malformed(std::string("a name ") + fault);
  return std::string(name);
}

PathId known_path(std::uint64_t id, PathList& paths) {
  if (id == kRootPath || id >= kPathLimit) throw Malformed("a path is out of range");
  while (paths.size() <= id) {
    paths.push_back({.name = "(lost name " + std::to_string(paths.size()) + ")"});
  }
  return static_cast<PathId>(id);
}

void write_tally(ByteWriter& out, const Tally& tally) {
  for (const std::uint64_t value : {tally.total_ns, tally.self_ns, tally.min_ns, tally.max_ns}) {
    out.number(value);
  }
  out.number(tally.buckets.size());
  std::uint64_t next = 0;
  for (const Bucket& bucket : tally.buckets) {
    out.number(bucket.index - next);
    out.number(bucket.count);
    next = std::uint64_t{bucket.index} + 1;
  }
}

Tally read_tally(ByteReader& in) {
  Tally tally;
  for (std::uint64_t* value : {&tally.total_ns, &tally.self_ns, &tally.min_ns, &tally.max_ns}) {
    *value = in.number();
  }
  std::uint64_t next = 0;
  for (std::size_t left = in.length(); left > 0; --left) {
    const std::uint64_t index = next + in.number_below(kBucketCount - next, "a bucket");
    const std::uint64_t count = in.number_below(kBucketCountLimit, "a bucket's count");
    if (count == 0) throw Malformed("a bucket is empty");
    tally.buckets.push_back({.index = index, .count = count});
    tally.count += count;
    next = index + 1;
  }
  return tally;
}

enum class WorkForm : std::uint8_t { absent, whole, real };

WorkForm form_of(std::optional<double> amount) {
  if (!amount) return WorkForm::absent;
  return *amount < kLargestWholeWork && std::floor(*amount) == *amount ? WorkForm::whole
                                                                       : WorkForm::real;
}

void write_work(ByteWriter& out, const Work& work) {
  std::uint64_t forms = 0;
  for (std::size_t field = 0; field < kWorkFields.size(); ++field) {
    forms |= static_cast<std::uint64_t>(form_of(work.*kWorkFields[field].member)) << (2 * field);
  }
  out.number(forms);
  for (const WorkField& field : kWorkFields) {
    const std::optional<double> amount = work.*field.member;
    if (!amount) continue;
    if (form_of(amount) == WorkForm::whole) {
      out.number(static_cast<std::uint64_t>(*amount));
    } else {
      out.real(*amount);
    }
  }
}

Work read_work(ByteReader& in) {
  Work work;
  std::uint64_t forms = in.number_below(1U << (2 * kWorkFields.size()), "a kind of work");
  for (const WorkField& field : kWorkFields) {
    const std::uint64_t form = forms & 3U;
    forms >>= 2U;
    if (form == static_cast<std::uint64_t>(WorkForm::absent)) continue;
    const bool whole = form == static_cast<std::uint64_t>(WorkForm::whole);
    const double amount = whole ? static_cast<double>(in.number()) : in.real();
    if (amount < 0 || std::isnan(amount)) throw Malformed("an amount of work is out of range");
    work.*field.member = amount;
  }
  return work;
}

void write_shares(ByteWriter& out, const std::vector<Share>& shares) {
  out.number(shares.size());
  PathId last = kRootPath;
  for (const Share& share : shares) {
    out.number(share.path - std::exchange(last, share.path) - 1);
    out.number(share.ns);
    out.number(share.calls);
  }
}

std::vector<Share> read_shares(ByteReader& in, PathList& paths) {
  std::vector<Share> shares;
  PathId last = kRootPath;
  for (std::size_t left = in.length(); left > 0; --left) {
    last = known_path(last + 1 + in.number_below(kPathLimit, "a path"), paths);
    shares.push_back({.path = last, .ns = in.number(), .calls = in.number()});
  }
  return shares;
}

void write_device(ByteWriter& out, const DeviceTotals& device) {
  out.number(device.sections.size());
  for (const auto& [path, tally] : device.sections) {
    out.number(path);
    write_tally(out, tally);
  }
  write_shares(out, device.in_steps.shares);
  for (const auto* streams : {&device.timed_ns, &device.in_steps.timed_ns}) {
    out.number(streams->size());
    for (const auto& [label, ns] : *streams) {
      out.text(label);
      out.number(ns);
    }
  }
  out.number(device.pending ? *device.pending + 1 : 0);
}

DeviceTotals read_device(ByteReader& in, PathList& paths) {
  DeviceTotals device;
  for (std::size_t left = in.length(); left > 0; --left) {
    const PathId path = known_path(in.number(), paths);
    const Tally tally = read_tally(in);
    if (tally.count != 0) device.sections[path].merge(tally);
  }
  device.in_steps.shares = read_shares(in, paths);
  for (auto* streams : {&device.timed_ns, &device.in_steps.timed_ns}) {
    for (std::size_t left = in.length(); left > 0; --left) {
      std::uint64_t& ns = (*streams)[repair_utf8(in.text())];
      ns = in.number();
    }
  }
  if (const std::uint64_t stored = in.number(); stored != 0) device.pending = stored - 1;
  return device;
}

// A row is written against the one before it, which it usually continues.
void write_row(ByteWriter& out, const StepRow& row, const StepRow& before) {
  out.difference(row.index, before.index + before.count);
  out.number(row.count);
  out.difference(row.start_ns, before.start_ns + before.total_ns);
  for (const std::uint64_t value : {row.total_ns, row.unattributed_ns, row.overlap_ns}) {
    out.number(value);
  }
  if (row.count > 1) {
    out.difference(row.slowest_index, row.index);
    out.number(row.slowest_ns);
  }
  write_work(out, row.work);
  write_shares(out, row.split);
  write_shares(out, row.device);
}

StepRow read_row(ByteReader& in, const StepRow& before, PathList& paths) {
  StepRow row;
  row.index = in.difference(before.index + before.count);
  row.count = in.number();
  row.start_ns = in.difference(before.start_ns + before.total_ns);
  for (std::uint64_t* value : {&row.total_ns, &row.unattributed_ns, &row.overlap_ns}) {
    *value = in.number();
  }
  row.slowest_index = row.count > 1 ? in.difference(row.index) : row.index;
  row.slowest_ns = row.count > 1 ? in.number() : row.total_ns;
  row.work = read_work(in);
  row.split = read_shares(in, paths);
  row.device = read_shares(in, paths);
  return row;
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
                    .name = read_name(in)};
    if (depth_of(into, entry.parent) >= kMaxDepth) throw Malformed("a path is too deep");
    into[own] = std::move(entry);
  }
}

std::string encode_statistics(const Ledger& ledger, std::span<const Settlement> settlements) {
  ByteWriter out;
  out.number(ledger.sections.size());
  for (const auto& [key, tally] : ledger.sections) {
    out.number(key.lane);
    out.number(key.path);
    write_tally(out, tally);
  }
  out.number(settlements.size());
  for (const Settlement& settlement : settlements) {
    out.number(settlement.from);
    out.number(settlement.into);
  }
  out.number(ledger.counters.size());
  for (const auto& [name, value] : ledger.counters) {
    out.text(name);
    out.number(value.whole);
    out.real(value.real);
  }
  out.number(ledger.gauges.size());
  for (const auto& [name, value] : ledger.gauges) {
    out.text(name);
    out.real(value);
  }
  write_tally(out, ledger.steps.durations);
  write_row(out, ledger.steps.sum, {});
  out.number(ledger.steps.wall_ns);
  out.number(ledger.steps.end_ns);
  write_device(out, ledger.device);
  out.number(kDroppedFields.size());
  for (const DroppedField& field : kDroppedFields) out.number(ledger.dropped.*field.member);
  return out.bytes();
}

Statistics decode_statistics(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  Statistics statistics;
  Ledger& ledger = statistics.ledger;
  for (std::size_t left = in.length(); left > 0; --left) {
    const SectionKey key{.lane = in.number(), .path = known_path(in.number(), paths)};
    const Tally tally = read_tally(in);
    if (tally.count != 0) ledger.sections[key].merge(tally);
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    const Settlement settlement{.from = in.number(),
                                .into = in.number_below(kFirstThreadLane, "a lane")};
    if (settlement.from < kFirstThreadLane) throw Malformed("a lane is out of range");
    statistics.settlements.push_back(settlement);
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    CounterValue& value = ledger.counters[read_name(in)];
    value = {.whole = in.number(), .real = in.real()};
  }
  for (std::size_t left = in.length(); left > 0; --left) {
    double& value = ledger.gauges[read_name(in)];
    value = in.real();
  }
  ledger.steps.durations = read_tally(in);
  ledger.steps.sum = read_row(in, {}, paths);
  ledger.steps.wall_ns = in.number();
  ledger.steps.end_ns = in.number();
  ledger.device = read_device(in, paths);
  const std::size_t kinds = in.length();
  for (std::size_t kind = 0; kind < kinds; ++kind) {
    const std::uint64_t count = in.number();
    if (kind < kDroppedFields.size()) ledger.dropped.*kDroppedFields[kind].member = count;
  }
  return statistics;
}

std::string encode_steps(std::span<const StepRow> rows) {
  ByteWriter out;
  out.number(rows.size());
  const StepRow none;
  const StepRow* before = &none;
  for (const StepRow& row : rows) write_row(out, row, *std::exchange(before, &row));
  return out.bytes();
}

std::vector<StepRow> decode_steps(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  std::vector<StepRow> rows;
  const StepRow none;
  for (std::size_t left = in.length(); left > 0; --left) {
    rows.push_back(read_row(in, rows.empty() ? none : rows.back(), paths));
  }
  return rows;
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
  return out.bytes();
}

Status decode_status(std::string_view payload, PathList& paths) {
  ByteReader in(payload);
  Status status{.unix_s = in.real(), .now_ns = in.number(), .ended = in.number() != 0, .open = {}};
  for (std::size_t left = in.length(); left > 0; --left) {
    status.open.push_back({.path = known_path(in.number(), paths),
                           .thread = in.number(),
                           .count = in.number(),
                           .mean_age_ns = in.number()});
  }
  return status;
}

}  // namespace stepwatch::detail
