// The run file's framing: a header, then checksummed chunks. docs/reference/format.md is the
// specification.
#pragma once

#include <cstdint>
#include <optional>
#include <stepwatch/error.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "format/encoding/file.hpp"

namespace stepwatch::detail {

inline constexpr std::uint32_t kFormatVersion = 1;
inline constexpr std::string_view kFileSuffix = ".stepwatch";
// How the damage of an unfinished file is described, or begins to be.
inline constexpr std::string_view kIsEmpty = "it is empty";
inline constexpr std::string_view kIsCutOff = "it is cut off";

class NewerFormat : public Error {
 public:
  using Error::Error;
};

// By its writer, which shortened it.
class ReplacedFile : public Error {
 public:
  using Error::Error;
};

// The CRC-32 of zlib and PNG, which every language has at hand.
std::uint32_t crc32(std::string_view bytes) noexcept;

std::string file_header();
void append_chunk(std::string& out, std::string_view tag, std::string_view payload);

struct Chunk {
  std::uint64_t offset = 0;
  std::string tag;
  std::string_view payload;  // until the next is read
};

// How far a file has been read.
struct ReadingPlace {
  std::uint64_t offset = 0;
  std::uint64_t inode = 0;
  std::string first_damage;
  std::uint64_t damaged_places = 0;

  void note_damage(std::string description) {
    if (damaged_places++ == 0) first_damage = std::move(description);
  }
};

// Gives each whole chunk, and steps over what is damaged.
class ChunkReader {
 public:
  // Goes on from `place`, and keeps it up to date. Throws NewerFormat, ReplacedFile, or Error when
  // the file cannot be opened.
  // With `contents` it reads those, and the path only names them.
  ChunkReader(const std::string& path, ReadingPlace& place, const std::string* contents = nullptr);

  std::optional<Chunk> next();
  [[nodiscard]] bool has_valid_header() const noexcept { return valid_header_; }

  // One sentence about everything stepped over so far; nothing when all was well.
  [[nodiscard]] std::optional<std::string> damage() const;

 private:
  void check_header(const std::string& path);
  void skip_to_next_marker();
  std::string_view bytes_at(std::uint64_t offset, std::size_t size);

  std::optional<File> file_;
  std::uint64_t size_ = 0;
  ReadingPlace& place_;
  std::string buffer_;
  std::uint64_t buffer_offset_ = 0;
  bool valid_header_ = false;
  std::string unfinished_;  // what is wrong with its end, which a later write may mend
};

}  // namespace stepwatch::detail
