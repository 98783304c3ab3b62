// What each type of chunk holds. Decoders throw Malformed, and ignore bytes after their own.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <stepwatch/run.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "data/peak_memory_use.hpp"
#include "data/rates/meter.hpp"
#include "data/recorded_totals.hpp"

namespace stepwatch::detail {

struct Identity {
  std::string run_id;
  Process process;             // the fields known at the start
  std::uint64_t start_ns = 0;  // the recorder's clock at `process.started_unix_s`
};

struct Status {
  double unix_s = 0;
  std::uint64_t now_ns = 0;
  bool ended = false;
  std::vector<OpenSpans> open;
  std::optional<OpenStep> step;
  PeakMemoryUse peak_memory{};  // NOLINT(readability-redundant-member-init): may be left out
};

struct Statistics {
  RecordedTotals recorded;
  std::vector<GroupMove> group_moves;
};

std::string encode_identity(const Identity& identity);
Identity decode_identity(std::string_view payload);

std::string encode_paths(const PathList& paths, std::size_t first);
void decode_paths(std::string_view payload, PathList& into);

// A decoder gives a path that no chunk has named yet a stand-in name in `paths`.
std::string encode_statistics(const RecordedTotals& recorded,
                              std::span<const GroupMove> group_moves);
Statistics decode_statistics(std::string_view payload, PathList& paths);

std::string encode_basis(const ProcessBasis& basis);
ProcessBasis decode_basis(std::string_view payload);

// As whole chunks, and short ones, so that damage costs few steps and compaction can cut finely.
void append_steps(std::string& bytes, std::span<const StepRow> rows);
void decode_steps(std::string_view payload, PathList& paths,
                  const std::function<void(const StepRow&)>& take);

std::string encode_status(const Status& status);
Status decode_status(std::string_view payload, PathList& paths);

}  // namespace stepwatch::detail
