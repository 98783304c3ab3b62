#include "format/run_file.hpp"

#include "base/text.hpp"
#include "format/chunks/profile_payloads.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {
namespace {

void apply(const Chunk& chunk, RunFile& file, const ChunkVisitor& visit) {
  if (chunk.type == kProcessChunk) {
    file.identity = decode_identity(chunk.payload);
  } else if (chunk.type == kPathsChunk) {
    decode_paths(chunk.payload, file.paths);
  } else if (chunk.type == kStatisticsChunk || chunk.type == kSpareStatisticsChunk) {
    if (chunk.type == kSpareStatisticsChunk && !file.recorded.empty()) return;
    const Statistics statistics = decode_statistics(chunk.payload, file.paths);
    file.recorded.merge(statistics.recorded, statistics.group_moves);
  } else if (chunk.type == kBasisChunk) {
    file.basis = decode_basis(chunk.payload);
  } else if (chunk.type == kDeclarationsChunk) {
    file.declared = decode_declarations(chunk.payload);
  } else if (chunk.type == kStatusChunk) {
    file.status = decode_status(chunk.payload, file.paths);
    if (visit) visit(chunk, file);
  } else if (visit) {
    visit(chunk, file);
  }
}

}  // namespace

void read_more(const std::string& path, RunFile& file, const ChunkVisitor& visit) {
  ChunkReader reader(path, file.place);
  file.recognised = file.recognised || reader.has_valid_header();
  while (const auto chunk = reader.next()) {
    file.recognised = true;
    try {
      if (chunk->type == kDamageChunk) {
        reader.note_damage(printable(chunk->payload));
      } else {
        apply(*chunk, file, visit);
      }
    } catch (const Malformed& error) {
      reader.note_damage("the chunk at byte " + std::to_string(chunk->offset) +
                         " is malformed: " + error.what());
    }
  }
  file.damage = reader.damage();
}

RunFile read_run_file(const std::string& path, const ChunkVisitor& visit) {
  RunFile file;
  read_more(path, file, visit);
  return file;
}

std::optional<Identity> read_identity(const std::string& path) {
  try {
    ReadingPlace place;
    ChunkReader reader(path, place);
    const auto chunk = reader.next();
    if (chunk && chunk->type == kProcessChunk) return decode_identity(chunk->payload);
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;  // reading the whole file says what is wrong with it
  }
}

}  // namespace stepwatch::detail
