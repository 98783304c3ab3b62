#include "capture/compaction.hpp"

#include <filesystem>
#include <system_error>
#include <utility>

#include "capture/profile_payloads.hpp"
#include "capture/run_file.hpp"
#include "record/merge.hpp"

namespace stepwatch::detail {
namespace {

std::string compacted_bytes(const std::string& path, std::uint64_t max_bytes) {
  const std::uint64_t keep_from = minus_or_zero(File::for_reading(path).size(), max_bytes / 4);
  RowBuffer old_rows(max_bytes / 4);
  std::string kept;
  const RunFile file = read_run_file(path, [&](const Chunk& chunk, PathList& paths) {
    if (chunk.type == kStepsChunk && chunk.offset < keep_from) {
      for (StepRow& row : decode_steps(chunk.payload, paths)) old_rows.add(std::move(row));
    } else {
      append_chunk(kept, chunk.type, chunk.payload);
    }
  });
  if (!file.identity || !file.status) throw Error(path + " has lost its start");

  std::string bytes = file_header();
  append_chunk(bytes, kProcessChunk, encode_identity(*file.identity));
  append_chunk(bytes, kPathsChunk, encode_paths(file.paths, 1));
  // A reader must still learn that something was lost.
  if (file.damage) append_chunk(bytes, kDamageChunk, *file.damage);
  if (file.basis) append_chunk(bytes, kBasisChunk, encode_basis(*file.basis));
  append_chunk(bytes, kDeclarationsChunk, encode_declarations(file.declared));
  append_chunk(bytes, kStatisticsChunk, encode_statistics(file.ledger, {}));
  append_chunk(bytes, kStepsChunk, encode_steps(old_rows.rows()));
  bytes += kept;
  append_chunk(bytes, kStatusChunk, encode_status(*file.status));
  return bytes;
}

}  // namespace

std::uint64_t compact(const std::string& path, std::uint64_t max_bytes) {
  const std::string bytes = compacted_bytes(path, max_bytes);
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
