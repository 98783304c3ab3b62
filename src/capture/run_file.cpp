#include "capture/run_file.hpp"

#include <memory>
#include <stepwatch/run.hpp>
#include <utility>

#include "capture/bytes.hpp"
#include "capture/profile_payloads.hpp"
#include "record/text.hpp"

namespace stepwatch {
namespace detail {
namespace {

void apply(const Chunk& chunk, RunFile& file, const ChunkVisitor& other) {
  if (chunk.type == kProcessChunk) {
    file.identity = decode_identity(chunk.payload);
  } else if (chunk.type == kPathsChunk) {
    decode_paths(chunk.payload, file.paths);
  } else if (chunk.type == kStatisticsChunk) {
    const Statistics statistics = decode_statistics(chunk.payload, file.paths);
    file.ledger.merge(statistics.ledger, statistics.settlements);
  } else if (chunk.type == kBasisChunk) {
    file.basis = decode_basis(chunk.payload);
  } else if (chunk.type == kDeclarationsChunk) {
    file.declared = decode_declarations(chunk.payload);
  } else if (chunk.type == kStatusChunk) {
    file.status = decode_status(chunk.payload, file.paths);
  } else if (other) {
    other(chunk, file.paths);
  }
}

}  // namespace

RunFile read_run_file(const std::string& path, const ChunkVisitor& other) {
  ChunkReader reader(path);
  RunFile file;
  file.recognised = reader.has_valid_header();
  while (const auto chunk = reader.next()) {
    file.recognised = true;
    try {
      if (chunk->type == kDamageChunk) {
        reader.note_damage(printable(chunk->payload));
      } else {
        apply(*chunk, file, other);
      }
    } catch (const Malformed& error) {
      reader.note_damage("the chunk at byte " + std::to_string(chunk->offset) +
                         " is malformed: " + error.what());
    }
  }
  file.damage = reader.damage();
  return file;
}

std::optional<Identity> read_identity(const std::string& path) {
  try {
    const auto chunk = ChunkReader(path).next();
    if (chunk && chunk->type == kProcessChunk) return decode_identity(chunk->payload);
    return std::nullopt;
  } catch (const std::runtime_error&) {
    return std::nullopt;  // reading the whole file says what is wrong with it
  }
}

}  // namespace detail

StepSeries read_steps(const Process& process) {
  auto table = std::make_shared<detail::StepTable>();
  const auto keep_steps = [&](const detail::Chunk& chunk, detail::PathList& paths) {
    if (chunk.type != detail::kStepsChunk) return;
    for (auto& row : detail::decode_steps(chunk.payload, paths)) table->rows.add(std::move(row));
  };
  table->paths = detail::read_run_file(process.file, keep_steps).paths;
  return StepSeries(std::move(table));
}

}  // namespace stepwatch
