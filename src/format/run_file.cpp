#include "format/run_file.hpp"

#include <map>
#include <vector>

#include "format/chunks/table.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kScannedBytes = std::uint64_t{48} << 10U;

void read_chunk(const Chunk& chunk, RunFile& file, const RunVisitor& visit) {
  const ChunkKind* kind = kind_of_chunk(chunk.tag);
  if (kind != nullptr && (chunk.tag == kind->tag || !file.tags_read.contains(kind->tag))) {
    kind->read(chunk.payload, file, visit);
    if (kind->copy_tag) file.tags_read.insert(kind->tag);
  }
  if (visit.chunk) visit.chunk(chunk);
}

Identity first_identity(ChunkReader& reader, const std::string& path) {
  const auto chunk = reader.next();
  if (!chunk || chunk->tag != kProcessChunk.tag) throw Error(path + " does not say whose it is");
  return decode_identity(chunk->payload);
}

}  // namespace

void read_more(const std::string& path, RunFile& file, const RunVisitor& visit,
               const std::string* converted) {
  ChunkReader reader(path, file.place, converted);
  file.recognised = file.recognised || reader.has_valid_header();
  while (const auto chunk = reader.next()) {
    file.recognised = true;
    try {
      read_chunk(*chunk, file, visit);
    } catch (const Malformed& error) {
      file.place.note_damage("the chunk at byte " + std::to_string(chunk->offset) +
                             " is malformed: " + error.what());
    }
  }
  file.spare_rows = std::vector<StepRow>();
  file.damage = reader.damage();
}

RunFile read_run_file(const std::string& path, const RunVisitor& visit) {
  RunFile file;
  read_more(path, file, visit);
  return file;
}

RunFile read_run_file(const Process& process, const RunVisitor& visit) {
  RunFile file;
  read_more(process.file, file, visit, process.converted_trace.get());
  return file;
}

Identity read_identity(const std::string& path, ReadingPlace& place) {
  ChunkReader reader(path, place);
  return first_identity(reader, path);
}

RunFile read_heading(const std::string& path) {
  RunFile file;
  ChunkReader reader(path, file.place);
  file.identity = first_identity(reader, path);
  const auto chunk = reader.next();
  if (!chunk || chunk->tag != kJobChunk.tag) return file;
  read_chunk(*chunk, file, {});
  // It may learn from its framework, a little later, that it is one rank of several.
  while (file.identity && file.identity->process.world_size <= 1 &&
         file.place.offset < kScannedBytes) {
    const auto later = reader.next();
    if (!later) break;
    if (later->tag == kProcessChunk.tag) read_chunk(*later, file, {});
  }
  return file;
}

std::optional<double> last_flush_unix_s(const std::string& path) {
  RunFile file;
  try {
    const File opened = File::for_reading(path);
    file.place.offset = minus_or_zero(opened.size(), kScannedBytes);
    file.place.inode = opened.inode();
    read_more(path, file, {});
  } catch (const Error&) {
    return std::nullopt;
  }
  return file.status ? std::optional(file.status->unix_s) : std::nullopt;
}

RunFile stream_steps(const Process& process, bool late_device_time, const RowVisitor& visit) {
  // There are only a few for each flush.
  std::map<std::uint64_t, Shares> credits;
  PathList all_paths;  // a credit may be of a path that is saved after its step
  const auto take_credit = [&](const StepRow& row, const PathList& /*paths*/) {
    if (row.count == 0) merge_shares(credits[row.index], row.device);
  };
  if (late_device_time) all_paths = read_run_file(process, {.row = take_credit}).paths;
  StepRow whole;
  const auto take_step = [&](const StepRow& row, const PathList& paths) {
    if (row.count == 0) return;
    whole = row;
    for (auto late = credits.lower_bound(row.index);
         late != credits.end() && late->first - row.index < row.count; ++late)
      merge_shares(whole.device, late->second);
    whole.index += process.first_step;
    whole.slowest_index += process.first_step;
    visit(whole, paths.size() < all_paths.size() ? all_paths : paths);
  };
  return read_run_file(process, {.row = take_step});
}

}  // namespace stepwatch::detail
