#include "format/encoding/values.hpp"

#include <cmath>
#include <span>
#include <stepwatch/detail/buckets.hpp>
#include <utility>

#include "base/limits.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kPathLimit = 16386;
static_assert(kMaxPaths + kOverflowPath < kPathLimit && kMaxDepth == 128 && kMaxNameBytes == 256,
              "readers of format 1 take more than this for damage");
constexpr std::uint64_t kBucketCountLimit = std::uint64_t{1} << 52U;
constexpr double kLargestWholeWork = 0x1p63;
constexpr std::uint64_t kExcludedRow = 1;
constexpr std::uint64_t kRowHasGaps = 2;
constexpr std::uint64_t kRowHasPause = 4;
constexpr std::uint64_t kPendingRow = 8;

// No release writes `text` yet. It has a length, so a later one can put any new form in it.
enum class WorkForm : std::uint8_t { absent, whole, real, text };

WorkForm form_of(std::optional<double> amount) {
  if (!amount) return WorkForm::absent;
  return *amount < kLargestWholeWork && std::floor(*amount) == *amount ? WorkForm::whole
                                                                       : WorkForm::real;
}

}  // namespace

PathId known_path(std::uint64_t id, PathList& paths) {
  if (id == kRootPath || id >= kPathLimit) throw Malformed("a path is out of range");
  while (paths.size() <= id) {
    paths.push_back({.name = "(lost name " + std::to_string(paths.size()) + ")", .is_lost = true});
  }
  return static_cast<PathId>(id);
}

void write_duration_stats(ByteWriter& out, const DurationStats& stats) {
  for (const std::uint64_t value : {stats.total_ns, stats.self_ns, stats.min_ns, stats.max_ns}) {
    out.number(value);
  }
  out.number(stats.buckets.size());
  std::uint64_t next = 0;
  for (const Bucket& bucket : stats.buckets) {
    out.number(bucket.index - next);
    out.number(bucket.count);
    next = std::uint64_t{bucket.index} + 1;
  }
}

DurationStats read_duration_stats(ByteReader& from) {
  ByteReader in = from;  // a copy stays in registers
  DurationStats stats;
  for (std::uint64_t* value : {&stats.total_ns, &stats.self_ns, &stats.min_ns, &stats.max_ns}) {
    *value = in.long_number();
  }
  const std::size_t size = in.length();
  if (size > kBucketCount) throw Malformed("a bucket is out of range");
  stats.buckets.resize(size);
  std::uint64_t next = 0;
  std::uint64_t samples = 0;
  for (Bucket& bucket : stats.buckets) {
    const std::uint64_t index = next + in.number_below(kBucketCount - next, "a bucket");
    const std::uint64_t count = in.number_below(kBucketCountLimit, "a bucket's count");
    if (count == 0) throw Malformed("a bucket is empty");
    bucket = {.index = index, .count = count};
    samples += count;
    next = index + 1;
  }
  stats.count = samples;
  from = in;
  return stats;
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

void read_work(ByteReader& in, Work& work) {
#pragma GCC unroll 16
  for (const WorkField& field : kWorkFields) (work.*field.member).reset();
  std::size_t field = 0;
  for (std::uint64_t forms = in.number(); forms != 0; forms >>= 2U, ++field) {
    const auto form = static_cast<WorkForm>(forms & 3U);
    if (form == WorkForm::text) in.text();
    if (form != WorkForm::whole && form != WorkForm::real) continue;
    const double amount = form == WorkForm::whole ? static_cast<double>(in.number()) : in.real();
    if (field >= kWorkFields.size()) continue;  // of a later release
    if (amount < 0 || std::isnan(amount)) throw Malformed("an amount of work is out of range");
    work.*kWorkFields[field].member = amount;
  }
}

void write_shares(ByteWriter& out, const Shares& shares) {
  out.number(shares.size());
  PathId last = kRootPath;
  for (const Share& share : shares) {
    out.number(share.path - std::exchange(last, share.path) - 1);
    out.number(share.ns);
    out.number(share.calls);
  }
}

void read_shares(ByteReader& from, PathList& paths, Shares& into) {
  into.resize(from.length());
  if (into.empty()) return;
  ByteReader in = from;  // a copy stays in registers
  std::span<const PathEntry> known = paths;
  std::uint64_t id = kRootPath;
  bool has_unknown = false;
  for (Share& share : into) {
    id += 1 + in.number_below(kPathLimit, "a path");
    if (id >= known.size()) {
      known_path(id, paths);
      known = paths;
    }
    share = {.path = static_cast<PathId>(id), .ns = in.long_number(), .calls = in.number()};
    has_unknown |= known[id].kind == kUnknownPathKind;
  }
  from = in;
  if (!has_unknown) return;
  std::erase_if(into, [&](const Share& one) { return paths[one.path].kind == kUnknownPathKind; });
}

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

void read_row(ByteReader& in, PathList& paths, StepRow& row, const StepRow& before) {
  row.index = in.difference(before.index + before.count);
  row.count = in.number();
  row.start_ns = in.difference(before.start_ns + before.total_ns);
  row.total_ns = in.long_number();
  row.unattributed_ns = in.number();
  row.overlap_ns = in.number();
  row.slowest_index = row.count > 1 ? in.difference(row.index) : row.index;
  row.slowest_ns = row.count > 1 ? in.number() : row.total_ns;
  read_work(in, row.work);
  read_shares(in, paths, row.split);
  read_shares(in, paths, row.device);
}

void write_row_tail(ByteWriter& out, const StepRow& row) {
  const bool has_pause = !row.pause.empty();
  out.number((row.excluded ? kExcludedRow : 0) | (row.gaps.empty() ? 0 : kRowHasGaps) |
             (has_pause ? kRowHasPause : 0) | (row.is_pending ? kPendingRow : 0));
  if (!row.gaps.empty()) write_shares(out, row.gaps);
  if (!has_pause) return;
  out.number(row.pause.ns);
  write_shares(out, row.pause.split);
}

void read_row_tail(ByteReader& in, PathList& paths, StepRow& row) {
  const std::uint64_t flags = in.at_end() ? 0 : in.number();
  row.excluded = (flags & kExcludedRow) != 0;
  row.is_pending = (flags & kPendingRow) != 0;
  row.gaps.clear();
  row.pause.ns = 0;
  row.pause.split.clear();
  if ((flags & kRowHasGaps) != 0) read_shares(in, paths, row.gaps);
  if ((flags & kRowHasPause) == 0) return;
  row.pause.ns = in.number();
  read_shares(in, paths, row.pause.split);
}

void write_row_timeline(ByteWriter& out, const StepRow& row) {
  out.number(row.timeline ? 1 : 0);
  if (!row.timeline) return;
  const DeviceTimeline& timeline = *row.timeline;
  out.difference(timeline.host_start_ns, row.start_ns);
  for (const auto amount : DeviceTimeline::kAmounts) out.number(timeline.*amount);
  for (const auto part : DeviceTimeline::kSplits) {
    out.number((timeline.*part).ns);
    write_shares(out, (timeline.*part).split);
  }
}

void read_row_timeline(ByteReader& in, PathList& paths, StepRow& row) {
  if (in.at_end() || (in.number() & 1U) == 0) {
    row.timeline = {};
    return;
  }
  DeviceTimeline& timeline = row.timeline ? *row.timeline : row.timeline.emplace();
  timeline.host_start_ns = in.difference(row.start_ns);
  for (const auto amount : DeviceTimeline::kAmounts) timeline.*amount = in.number();
  for (const auto part : DeviceTimeline::kSplits) {
    (timeline.*part).ns = in.number();
    read_shares(in, paths, (timeline.*part).split);
  }
}

}  // namespace stepwatch::detail
