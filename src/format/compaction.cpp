#include "format/compaction.hpp"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/sums.hpp"
#include "format/chunks/observation_payloads.hpp"
#include "format/chunks/profile_payloads.hpp"
#include "format/run_file.hpp"

namespace stepwatch::detail {
namespace {

// Traces take at most one part in so many of the limit.
constexpr std::uint64_t kTraceShare = 8;

// The newest that fit.
class KeptTraces {
 public:
  explicit KeptTraces(std::uint64_t max_bytes) : max_bytes_(max_bytes) {}

  void add(std::string_view payload) {
    if (payload.size() > max_bytes_) return;
    bytes_ += payloads_.emplace_back(payload).size();
    for (; bytes_ > max_bytes_; payloads_.pop_front()) bytes_ -= payloads_.front().size();
  }
  void append_to(std::string& bytes) const {
    for (const std::string& payload : payloads_) append_chunk(bytes, kTraceChunk, payload);
  }

 private:
  std::uint64_t max_bytes_;
  std::uint64_t bytes_ = 0;
  std::deque<std::string> payloads_;
};

std::string compacted_bytes(const std::string& path, std::uint64_t max_bytes,
                            std::string_view identity) {
  const std::uint64_t keep_from = minus_or_zero(File::for_reading(path).size(), max_bytes / 4);
  RowBuffer old_rows(max_bytes / 4);
  ThinnedReadings old_readings(std::clamp<std::uint64_t>(max_bytes / 1024, 16, 16384));
  KeptTraces traces(max_bytes / kTraceShare);
  std::string kept;
  std::string incidents;
  const RunFile file = read_run_file(path, [&](const Chunk& chunk, RunFile& so_far) {
    const bool old = chunk.offset < keep_from;
    if (chunk.type == kStepsChunk && old) {
      decode_steps(chunk.payload, so_far.paths, [&](const StepRow& row) { old_rows.add(row); });
    } else if (chunk.type == kSensorsChunk && old) {
      for (const SensorReading& reading : decode_readings(chunk.payload)) old_readings.add(reading);
    } else if (chunk.type == kTraceChunk) {
      traces.add(chunk.payload);
    } else if (chunk.type == kIncidentsChunk) {
      incidents = chunk.payload;
    } else if (chunk.type != kStatusChunk) {
      append_chunk(kept, chunk.type, chunk.payload);
    }
  });

  std::string bytes = file_header();
  // Twice, so that one damaged chunk loses none of it.
  for (const std::string_view statistics : {kStatisticsChunk, kSpareStatisticsChunk}) {
    append_chunk(bytes, kProcessChunk, identity);
    append_chunk(bytes, kPathsChunk, encode_paths(file.paths, 1));
    if (file.basis) append_chunk(bytes, kBasisChunk, encode_basis(*file.basis));
    append_chunk(bytes, kDeclarationsChunk, encode_declarations(file.declared));
    append_chunk(bytes, statistics, encode_statistics(file.recorded, {}));
    if (!incidents.empty()) append_chunk(bytes, kIncidentsChunk, incidents);
  }
  // A reader must still learn that something was lost.
  if (file.damage) append_chunk(bytes, kDamageChunk, *file.damage);
  append_steps(bytes, old_rows.rows());
  append_chunk(bytes, kSensorsChunk, encode_readings(old_readings.kept()));
  bytes += kept;
  traces.append_to(bytes);
  if (file.status) append_chunk(bytes, kStatusChunk, encode_status(*file.status));
  return bytes;
}

}  // namespace

std::uint64_t compact(const std::string& path, std::uint64_t max_bytes, std::string_view identity) {
  const std::string bytes = compacted_bytes(path, max_bytes, identity);
  const std::string temporary = path + ".tmp";
  std::error_code error;
  try {
    std::optional<File> file = File::create(temporary);
    if (!file) throw Error("cannot create " + temporary + ": it exists");
    file->write(0, bytes);
    file->sync();
    file->close();
    std::filesystem::rename(temporary, path, error);
    if (error) throw Error("cannot replace " + path + ": " + error.message());
  } catch (const Error&) {
    std::filesystem::remove(temporary, error);
    throw;
  }
  return bytes.size();
}

}  // namespace stepwatch::detail
