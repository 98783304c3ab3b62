#include "format/encoding/checksum.hpp"

#include <array>
#include <cstddef>

namespace stepwatch::detail {
namespace {

constexpr std::size_t kStride = 8;

// Table n advances a byte past n further bytes, so that eight are folded in at once.
constexpr auto kTables = [] {
  std::array<std::array<std::uint32_t, 256>, kStride> tables{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t crc32(std::string_view bytes) noexcept {
  std::uint32_t crc = 0xFFFFFFFF;
  for (; bytes.size() >= kStride; bytes.remove_prefix(kStride)) {
    const std::uint64_t before = crc;
    crc = 0;
#pragma GCC unroll 8
    for (std::size_t at = 0; at < kStride; ++at) {
      const std::uint64_t byte = static_cast<unsigned char>(bytes[at]) ^ (before >> (8 * at));
      crc ^= kTables[kStride - 1 - at][byte & 0xFFU];
    }
  }
  for (const char byte : bytes) {
    crc = (crc >> 8U) ^ kTables[0][(crc ^ static_cast<unsigned char>(byte)) & 0xFFU];
  }
  return ~crc;
}

}  // namespace stepwatch::detail
