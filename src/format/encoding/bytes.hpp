// The primitive values of the run file.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stepwatch::detail {

// A payload that passed its checksum and still makes no sense.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class ByteWriter {
 public:
  void fixed(std::uint64_t value, unsigned size) {
    for (unsigned byte = 0; byte < size; ++byte) bytes_ += static_cast<char>(value >> (8 * byte));
  }
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
  }
  // Short when `value` is near `base`, on either side.
  void difference(std::uint64_t value, std::uint64_t base) {
    const std::uint64_t gap = value - base;
    number((gap << 1U) ^ (0 - (gap >> 63U)));
  }
  void real(double value) { fixed(std::bit_cast<std::uint64_t>(value), 8); }
  void text(std::string_view value) {
    number(value.size());
    bytes_ += value;
  }

  [[nodiscard]] const std::string& bytes() const noexcept { return bytes_; }

 private:
  std::string bytes_;
};

// Throws Malformed instead of reading past the end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::uint64_t fixed(unsigned size) {
    std::uint64_t value = 0;
    unsigned shift = 0;
    for (const char byte : take(size)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }
  // Most take one byte. Left to itself, the compiler calls this for each share of each step.
  [[gnu::always_inline]] std::uint64_t number() {
    const std::uint64_t first = rest_.empty() ? 0x80 : static_cast<unsigned char>(rest_.front());
    if (first >= 0x80) return long_number();
    rest_.remove_prefix(1);
    return first;
  }
  std::uint64_t number_below(std::uint64_t limit, const char* what) {
    const std::uint64_t value = number();
    if (value >= limit) fail(what, " is out of range");
    return value;
  }
  // The number of items that follow, each of which takes at least a byte.
  std::size_t length() { return number_below(rest_.size(), "a length"); }
  std::uint64_t difference(std::uint64_t base) {
    const std::uint64_t folded = number();
    return base + ((folded >> 1U) ^ (0 - (folded & 1U)));
  }
  double real() { return std::bit_cast<double>(fixed(8)); }
  std::string_view text() { return take(length()); }
  // Then the fields that follow are of a later release than the writer's.
  [[nodiscard]] bool at_end() const noexcept { return rest_.empty(); }

 private:
  [[noreturn, gnu::cold, gnu::noinline]] static void fail(const char* what, const char* how = "") {
    throw Malformed(std::string(what) + how);
  }

  std::uint64_t long_number() {
    constexpr std::size_t kLongest = 10;
    std::uint64_t value = 0;
    const std::size_t most = rest_.size() < kLongest ? rest_.size() : kLongest;
    for (std::size_t at = 0; at < most; ++at) {
      const std::uint64_t byte = static_cast<unsigned char>(rest_[at]);
      value |= (byte & 0x7FU) << (7 * at);
      if (byte < 0x80) {
        rest_.remove_prefix(at + 1);
        return value;
      }
    }
    fail(most < kLongest ? "it ends too soon" : "a number is too long");
  }

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) fail("it ends too soon");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

}  // namespace stepwatch::detail
