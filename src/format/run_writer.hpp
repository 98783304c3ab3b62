// Appends one process's flushes to its file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "format/chunks/payloads.hpp"

namespace stepwatch::detail {

// "RUN.HOST.PID", which the suffix follows.
std::string run_file_stem(const std::string& run_id);
// Makes the folder and a new, empty file in it. A taken name gets a number, from `least_number` on.
// Throws Error.
std::string create_run_file(const std::string& directory, const std::string& run_id,
                            unsigned least_number = 0);

// What a process says of itself at a flush.
struct Flush {
  const Identity& identity;
  const Delta& delta;
  const PathList& paths;
  std::optional<ProcessBasis> basis;
  Declarations declared;
  Status status;
  std::string incidents;  // the payload of a DIAG chunk, or nothing
};

// Turns flushes into chunks. What later chunks rely on is written in two flushes, so that one
// damaged chunk loses none of it.
class FlushEncoder {
 public:
  // The first begins with the file's header. Drop the copy that it was called on if the bytes are
  // not written.
  [[nodiscard]] std::string encode(const Flush& flush);
  [[nodiscard]] const std::string& identity() const { return identity_; }

 private:
  class Repeated {
   public:
    void append_if_new(std::string& bytes, std::string_view type, std::string payload);

   private:
    std::string once_;
    std::string twice_;
  };

  std::string identity_;
  Repeated basis_;
  Repeated declared_;
  Repeated incidents_;
  std::size_t bytes_since_incidents_ = 0;
  std::size_t paths_written_once_ = 1;
  std::size_t paths_written_twice_ = 1;
};

// Holds no descriptor between flushes: the host may close or reuse descriptors it does not know,
// and a network file system shows other hosts what was written only on close.
class RunWriter {
 public:
  // `loss` says what went missing before this file, if anything did.
  RunWriter(std::string path, std::uint64_t max_bytes, std::string loss = {});

  // It cannot be found, or something else has shortened it.
  [[nodiscard]] bool has_lost_its_file() const;
  // All or nothing: after an Error, offer the same data again with the next flush's.
  void append(const Flush& flush);
  // Throws Error, and loses nothing by it.
  void compact_if_due();

 private:
  std::string path_;
  std::uint64_t max_bytes_;
  std::string loss_;
  std::uint64_t compact_at_;
  std::uint64_t size_ = 0;
  FlushEncoder encoder_;
};

}  // namespace stepwatch::detail
