#include "format/encoding/framing.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <utility>

#include "format/encoding/bytes.hpp"

namespace stepwatch::detail {
namespace {

// The high byte and the line ending show a file that was copied as text.
constexpr std::string_view kMagic = "\x89STEPW\r\n";
constexpr std::size_t kHeaderBytes = kMagic.size() + 4;
constexpr std::string_view kMarker = "\xF5swc";
constexpr std::size_t kChunkHeaderBytes = 20;
constexpr std::size_t kReadBytes = std::size_t{64} << 10U;

constexpr std::size_t kCrcStride = 16;

// Table n advances a byte past n further bytes, so that sixteen are folded in at once.
constexpr auto kCrcTables = [] {
  std::array<std::array<std::uint32_t, 256>, kCrcStride> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
      table[byte] = crc;
    }
  }
  return tables;
}();

struct ChunkHeader {
  std::string tag;
  std::uint64_t length = 0;
  std::uint64_t checksum = 0;
};

// The header has a checksum of its own, so that a damaged length is never believed.
std::optional<ChunkHeader> parse_chunk_header(std::string_view bytes) {
  if (bytes.size() < kChunkHeaderBytes || !bytes.starts_with(kMarker)) return std::nullopt;
  ByteReader in(bytes.substr(8));
  ChunkHeader header{
      .tag = std::string(bytes.substr(4, 4)), .length = in.fixed(4), .checksum = in.fixed(4)};
  if (in.fixed(4) != crc32(bytes.substr(0, 16))) return std::nullopt;
  return header;
}

}  // namespace

std::uint32_t crc32(std::string_view bytes) noexcept {
  std::uint32_t crc = 0xFFFFFFFF;
  for (; bytes.size() >= kCrcStride; bytes.remove_prefix(kCrcStride)) {
    const std::uint32_t before = std::exchange(crc, 0);
    // Backwards, since only the first four have to wait for the sum so far.
#pragma GCC unroll 16
    for (std::size_t table = 0; table < kCrcStride; ++table) {
      const std::size_t at = kCrcStride - 1 - table;
      const std::uint32_t carried = at < 4 ? before >> (8 * at) : 0;
      crc ^= kCrcTables[table][(static_cast<unsigned char>(bytes[at]) ^ carried) & 0xFFU];
    }
  }
  for (const char byte : bytes) {
    crc = (crc >> 8U) ^ kCrcTables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return ~crc;
}

std::string file_header() {
  ByteWriter version;
  version.fixed(kFormatVersion, 4);
  return std::string(kMagic) + version.bytes();
}

void append_chunk(std::string& out, std::string_view tag, std::string_view payload) {
  if (payload.size() > std::numeric_limits<std::uint32_t>::max())
    throw Error("a chunk is over 4 GiB");
  ByteWriter sizes;
  sizes.fixed(payload.size(), 4);
  sizes.fixed(crc32(payload), 4);
  const std::string header = std::string(kMarker).append(tag).append(sizes.bytes());
  ByteWriter checksum;
  checksum.fixed(crc32(header), 4);
  out.append(header).append(checksum.bytes()).append(payload);
}

ChunkReader::ChunkReader(const std::string& path, ReadingPlace& place, const std::string* contents)
    : place_(place), buffer_(contents != nullptr ? *contents : "") {
  const std::uint64_t inode =
      contents != nullptr ? 0 : file_.emplace(File::for_reading(path)).inode();
  size_ = file_ ? file_->size() : buffer_.size();
  if (std::exchange(place_.inode, inode) != inode && place_.offset != 0)
    throw ReplacedFile(path + " was replaced while it was read");
  if (size_ < place_.offset) throw ReplacedFile(path + " was cut while it was read");
  if (place_.offset == 0) check_header(path);
}

void ChunkReader::check_header(const std::string& path) {
  if (size_ == 0) {
    unfinished_ = kIsEmpty;
    return;
  }
  const std::string_view header = bytes_at(0, kHeaderBytes);
  place_.offset = header.size();
  const bool has_magic = header.size() == kHeaderBytes && header.starts_with(kMagic);
  const std::uint64_t version = has_magic ? ByteReader(header.substr(kMagic.size())).fixed(4) : 0;
  if (version > kFormatVersion) {
    throw NewerFormat(path + " has format version " + std::to_string(version) +
                      ", and this stepwatch reads up to version " + std::to_string(kFormatVersion) +
                      ". Upgrade stepwatch to read it.");
  }
  valid_header_ = version != 0;
  if (!valid_header_) place_.note_damage("it does not start as a run file does");
}

std::string_view ChunkReader::bytes_at(std::uint64_t offset, std::size_t size) {
  size = std::min<std::uint64_t>(size, size_ - offset);
  if (file_ && (offset < buffer_offset_ || offset + size > buffer_offset_ + buffer_.size())) {
    buffer_ =
        file_->read(offset, std::min<std::uint64_t>(std::max(size, kReadBytes), size_ - offset));
    buffer_offset_ = offset;
  }
  return std::string_view(buffer_).substr(offset - buffer_offset_, size);
}

void ChunkReader::skip_to_next_marker() {
  do {
    ++place_.offset;
  } while (place_.offset < size_ &&
           !parse_chunk_header(bytes_at(place_.offset, kChunkHeaderBytes)));
}

std::optional<Chunk> ChunkReader::next() {
  while (place_.offset < size_) {
    const std::uint64_t start = place_.offset;
    const std::uint64_t left = size_ - start;
    auto header = parse_chunk_header(bytes_at(start, kChunkHeaderBytes));
    if (left < kChunkHeaderBytes || (header && header->length > left - kChunkHeaderBytes)) {
      unfinished_ = std::string(kIsCutOff) + ", in the chunk at byte " + std::to_string(start);
      break;
    }
    if (header) {
      place_.offset += kChunkHeaderBytes + header->length;
      const std::string_view payload = bytes_at(start + kChunkHeaderBytes, header->length);
      if (crc32(payload) == header->checksum) {
        return Chunk{.offset = start, .tag = std::move(header->tag), .payload = payload};
      }
    } else {
      skip_to_next_marker();
    }
    place_.note_damage("bytes " + std::to_string(start) + " to " + std::to_string(place_.offset) +
                       " fail their checksum");
  }
  return std::nullopt;
}

std::optional<std::string> ChunkReader::damage() const {
  const std::uint64_t places = place_.damaged_places + (unfinished_.empty() ? 0 : 1);
  const std::string& first = place_.damaged_places > 0 ? place_.first_damage : unfinished_;
  if (places <= 1) return places == 0 ? std::nullopt : std::optional(first);
  return first + ", and it is damaged in " + std::to_string(places - 1) +
         (places == 2 ? " more place" : " more places");
}

}  // namespace stepwatch::detail
