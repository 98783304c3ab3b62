#pragma once

#include <cstdint>
#include <string_view>

namespace stepwatch::detail {

// The CRC-32 of zlib and PNG, which every language has at hand.
std::uint32_t crc32(std::string_view bytes) noexcept;

}  // namespace stepwatch::detail
