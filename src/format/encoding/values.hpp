// The compound values that payloads are made of. Readers throw Malformed.
#pragma once

#include <cstdint>
#include <optional>
#include <stepwatch/detail/duration_stats.hpp>
#include <string>
#include <vector>

#include "data/rates/rate_windows.hpp"
#include "data/steps/step_rows.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {

void write_optional(ByteWriter& out, std::optional<int> value);
std::optional<int> read_optional(ByteReader& in, const char* what);

void write_optional_count(ByteWriter& out, std::optional<std::uint64_t> value);
std::optional<std::uint64_t> read_optional_count(ByteReader& in);

std::string read_name(ByteReader& in);
// A path that no chunk has named yet gets a stand-in name.
PathId known_path(std::uint64_t id, PathList& paths);

void write_duration_stats(ByteWriter& out, const DurationStats& stats);
DurationStats read_duration_stats(ByteReader& in);

void write_work(ByteWriter& out, const Work& work);
Work read_work(ByteReader& in);

void write_cost(ByteWriter& out, const Cost& cost);
Cost read_cost(ByteReader& in);

void write_shares(ByteWriter& out, const std::vector<Share>& shares);
void read_shares(ByteReader& in, PathList& paths, std::vector<Share>& into);

// A row is written against the one before it, which it usually continues.
void write_row(ByteWriter& out, const StepRow& row, const StepRow& before);
// `row` holds the one before, and its memory is used again.
void read_next_row(ByteReader& in, PathList& paths, StepRow& row);

// What rows gained after the first release. It follows all the older fields of a payload.
void write_row_tail(ByteWriter& out, const StepRow& row);
void read_row_tail(ByteReader& in, PathList& paths, StepRow& row);

void write_step_range(ByteWriter& out, const StepRange& range);
StepRange read_step_range(ByteReader& in);

}  // namespace stepwatch::detail
