// Appends one process's flushes to its file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "capture/payloads.hpp"

namespace stepwatch::detail {

// Makes the folder and a new, empty file in it. Throws Error.
std::string create_run_file(const std::string& directory, const std::string& run_id);

// Holds no descriptor between flushes: the host may close or reuse descriptors it does not know,
// and a network file system shows other hosts what was written only on close.
class RunWriter {
 public:
  RunWriter(std::string path, const Identity& identity, std::uint64_t max_bytes);

  // All or nothing: after an Error, offer the same data again with the next flush's.
  void append(const Delta& delta, const PathList& paths, const std::optional<ProcessBasis>& basis,
              const Declarations& declared, const Status& status);
  // Throws Error, and loses nothing by it.
  void compact_if_due();

 private:
  std::string path_;
  std::string opening_;  // until it has been written
  std::uint64_t max_bytes_;
  std::uint64_t compact_at_;
  std::uint64_t size_ = 0;
  // Each of these is written in two flushes, so that one damaged chunk loses none.
  std::optional<ProcessBasis> basis_written_once_;
  std::optional<ProcessBasis> basis_written_twice_;
  Declarations declared_once_;
  Declarations declared_twice_;
  std::size_t paths_written_once_ = 1;
  std::size_t paths_written_twice_ = 1;
};

}  // namespace stepwatch::detail
