// STEP: a row for each step. Reading these is most of a report's time, so it builds no list.
#include <algorithm>
#include <memory>
#include <utility>

#include "format/chunks/table.hpp"
#include "format/encoding/values.hpp"

namespace stepwatch::detail {
namespace {

// In short chunks, so that damage costs few steps and compaction can cut finely.
Payloads encode_rows(std::span<const StepRow> rows, Payloads payloads = {}) {
  constexpr std::size_t kRowsToAChunk = 256;
  while (!rows.empty()) {
    const std::span<const StepRow> part = rows.first(std::min(rows.size(), kRowsToAChunk));
    ByteWriter out;
    out.number(part.size());
    const StepRow zeros;
    const StepRow* before = &zeros;
    for (const StepRow& row : part) write_row(out, row, *std::exchange(before, &row));
    for (const StepRow& row : part) write_row_tail(out, row);
    if (std::ranges::any_of(part,
                            [](const StepRow& row) { return row.timeline.get() != nullptr; })) {
      for (const StepRow& row : part) write_row_timeline(out, row);
    }
    payloads.push_back(out.bytes());
    rows = rows.subspan(part.size());
  }
  return payloads;
}

void decode_rows(std::string_view payload, PathList& paths, const RowVisitor& take) {
  ByteReader in(payload);
  const std::size_t count = in.length();
  // The tails and timelines follow the last row. Reading twice finds them without keeping a row.
  ByteReader tails = in;
  StepRow row;
  for (std::size_t left = count; left > 0; --left) read_next_row(tails, paths, row);
  ByteReader timelines = tails;
  for (std::size_t left = count; left > 0; --left) read_row_tail(timelines, paths, row);
  row = {};
  for (std::size_t left = count; left > 0; --left) {
    read_next_row(in, paths, row);
    read_row_tail(tails, paths, row);
    read_row_timeline(timelines, paths, row);
    take(row, paths);
  }
}

Payloads write_rows(const Flush& flush, WriteHistory& /*history*/) {
  return encode_rows(flush.delta.rows.rows(), encode_rows(flush.delta.rows.credits()));
}

void read_rows(std::string_view payload, RunFile& file, const RunVisitor& visit) {
  if (visit.row) decode_rows(payload, file.paths, visit.row);
}

KeepThinned::Thinner merge_rows(std::uint64_t max_file_bytes) {
  const auto rows = std::make_shared<RowBuffer>(max_file_bytes / 4);
  const auto add = [rows](std::string_view payload, PathList& paths) {
    decode_rows(payload, paths, [&](const StepRow& row, const PathList&) { rows->add(row); });
  };
  return {add, [rows] { return encode_rows(rows->rows()); }};
}

}  // namespace

constexpr ChunkKind kStepsChunk{"STEP", write_rows, read_rows, KeepThinned{merge_rows}};

}  // namespace stepwatch::detail
