// Reads one process's file.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "capture/chunks.hpp"
#include "capture/payloads.hpp"

namespace stepwatch::detail {

struct RunFile {
  std::optional<Identity> identity;
  PathList paths = PathList(1);
  Ledger ledger;
  std::optional<ProcessBasis> basis;  // the last
  Declarations declared;              // the last
  std::optional<Status> status;       // the last
  std::optional<std::string> damage;
  bool recognised = false;  // it has a run file's header or one of its chunks
};

// Chunks that hold steps, or are of an unknown type, go to `other`, which may throw Malformed.
using ChunkVisitor = std::function<void(const Chunk& chunk, PathList& paths)>;

RunFile read_run_file(const std::string& path, const ChunkVisitor& other = {});

// Reads only the first chunk. Nothing when it is not a whole identity.
std::optional<Identity> read_identity(const std::string& path);

}  // namespace stepwatch::detail
