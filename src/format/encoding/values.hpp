// The compound values that payloads are made of. Readers throw Malformed.
#pragma once

#include <cstdint>
#include <stepwatch/detail/duration_stats.hpp>
#include <vector>

#include "data/steps/step_rows.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {

// What a reader makes of a kind of path from a later release. All that refers to one is skipped.
inline constexpr PathKind kUnknownPathKind{UINT8_MAX};

// A path that no chunk has named yet gets a stand-in name.
PathId known_path(std::uint64_t id, PathList& paths);

void write_duration_stats(ByteWriter& out, const DurationStats& stats);
DurationStats read_duration_stats(ByteReader& from);

void write_work(ByteWriter& out, const Work& work);
void read_work(ByteReader& in, Work& work);

void write_shares(ByteWriter& out, const Shares& shares);
void read_shares(ByteReader& from, PathList& paths, Shares& into);

// A row is written against the one before it, which it usually continues.
void write_row(ByteWriter& out, const StepRow& row, const StepRow& before);
// The memory of `row` is used again.
void read_row(ByteReader& in, PathList& paths, StepRow& row, const StepRow& before);

// What rows gained after the first release. It follows all the older fields of a payload.
void write_row_tail(ByteWriter& out, const StepRow& row);
void read_row_tail(ByteReader& in, PathList& paths, StepRow& row);
// And this follows the tails.
void write_row_timeline(ByteWriter& out, const StepRow& row);
void read_row_timeline(ByteReader& in, PathList& paths, StepRow& row);

}  // namespace stepwatch::detail
