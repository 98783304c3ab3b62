// Reads one process's file, all at once or as it grows.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "format/chunks/payloads.hpp"
#include "format/encoding/framing.hpp"

namespace stepwatch::detail {

struct RunFile {
  std::optional<Identity> identity;
  PathList paths = PathList(1);
  RecordedTotals recorded;
  std::optional<ProcessBasis> basis;  // the last
  Declarations declared;              // the last
  std::optional<Status> status;       // the last
  std::optional<std::string> damage;
  bool recognised = false;  // it has a run file's header or one of its chunks
  ReadingPlace place;
};

// Is given each status once `file` holds it, and the chunks that `file` has no place for: steps,
// sensors, traces, events and unknown types. It may throw Malformed.
using ChunkVisitor = std::function<void(const Chunk& chunk, RunFile& file)>;

// Reads what `file` has not had yet. Throws ReplacedFile when it cannot go on from there.
void read_more(const std::string& path, RunFile& file, const ChunkVisitor& visit);
RunFile read_run_file(const std::string& path, const ChunkVisitor& visit = {});

// Reads only the first chunk. Nothing when it is not a whole identity.
std::optional<Identity> read_identity(const std::string& path);

}  // namespace stepwatch::detail
