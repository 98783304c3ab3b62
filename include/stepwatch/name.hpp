// The name of a section, counter or gauge. Any string converts to one:
//
//   stepwatch::bump("cache_hit");          // a literal is hashed by the compiler
//   stepwatch::bump(request.route);        // other text is hashed at the call
//
// A Name refers to its text and does not own it. The recorder copies the text on first use.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace stepwatch {
namespace detail {

inline constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

// Invertible, so that names which differ in one word never share a key.
STEPWATCH_ALWAYS_INLINE std::uint64_t scramble(std::uint64_t value) noexcept {
  value *= kGoldenRatio;
  value ^= value >> 32U;
  value *= kGoldenRatio;
  return value ^ (value >> 29U);
}

template <class Word>
STEPWATCH_ALWAYS_INLINE std::uint64_t load_word(const char* bytes) noexcept {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Shaped so that an optimising compiler folds it to a constant for a literal. `consteval` would
// guarantee that, but would refuse ordinary arguments such as `hit ? "a" : "b"`.
STEPWATCH_ALWAYS_INLINE std::uint64_t hash_text(std::string_view text) noexcept {
  const char* bytes = text.data();
  const std::size_t size = text.size();
  std::uint64_t hash = (size + 1) * kGoldenRatio;
  if (size >= 8) {
#pragma GCC unroll 4
    for (std::size_t at = 0; at + 8 < size; at += 8) {
      hash = scramble(hash ^ load_word<std::uint64_t>(bytes + at));
    }
    hash ^= load_word<std::uint64_t>(bytes + size - 8);
  } else if (size >= 4) {
    hash ^= load_word<std::uint32_t>(bytes) | (load_word<std::uint32_t>(bytes + size - 4) << 32U);
  } else if (size > 0) {
    hash ^= load_word<std::uint8_t>(bytes) | (load_word<std::uint8_t>(bytes + (size / 2)) << 8U) |
            (load_word<std::uint8_t>(bytes + size - 1) << 16U);
  }
  return scramble(hash);
}

// Rebuilds a Name from its parts.
struct Prehashed {
  std::uint64_t key;
};

}  // namespace detail

class Name {
 public:
  STEPWATCH_ALWAYS_INLINE Name(std::string_view text) noexcept
      : text_(text), key_(detail::hash_text(text)) {}
  STEPWATCH_ALWAYS_INLINE Name(const char* text) noexcept
      : Name(text != nullptr ? std::string_view(text) : std::string_view()) {}
  Name(const std::string& text) noexcept : Name(std::string_view(text)) {}
  Name(std::string_view text, detail::Prehashed hash) noexcept : text_(text), key_(hash.key) {}

  [[nodiscard]] std::string_view text() const noexcept { return text_; }
  [[nodiscard]] std::uint64_t key() const noexcept { return key_; }

 private:
  std::string_view text_;
  std::uint64_t key_;
};

// The `layer` of a section that belongs to none.
inline constexpr int kNoLayer = -1;

}  // namespace stepwatch
