#include "base/text.hpp"

#include <algorithm>
#include <bit>
#include <cstdio>

#include "base/limits.hpp"
#include "base/lists.hpp"

namespace stepwatch::detail {
namespace {

bool is_control(char32_t character) {
  const bool reorders_text =
      (character >= 0x2028 && character <= 0x202E) || (character >= 0x2066 && character <= 0x2069);
  return character < 0x20 || (character >= 0x7F && character < 0xA0) || reorders_text;
}

std::string escape(unsigned value, bool byte) {
  std::array<char, 16> text{};
  const int size = std::snprintf(text.data(), text.size(), byte ? "\\x%02x" : "\\u%04x", value);
  return {text.data(), static_cast<std::size_t>(size)};
}

}  // namespace

std::optional<char32_t> take_character(std::string_view& text) noexcept {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;

  const auto length = static_cast<unsigned>(std::countl_one(lead));
  if (length < 2 || length > 4 || text.size() < length - 1) return std::nullopt;
  char32_t character = lead & (0x7FU >> length);
  for (const char next : text.substr(0, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80) return std::nullopt;
    character = (character << 6U) | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kShortest{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = character >= 0xD800 && character <= 0xDFFF;
  if (character < kShortest[length] || character > 0x10FFFF || surrogate) return std::nullopt;
  text.remove_prefix(length - 1);
  return character;
}

const char* name_fault(std::string_view name) noexcept {
  static_assert(kMaxNameBytes == 256, "the message below states the limit");
  if (name.empty()) return "is empty";
  if (name.size() > kMaxNameBytes) return "is longer than 256 bytes";
  while (!name.empty()) {
    if (!take_character(name)) return "is not UTF-8";
  }
  return nullptr;
}

std::string repair_utf8(std::string_view text) {
  std::string repaired;
  while (!text.empty()) {
    const std::string_view before = text;
    repaired += take_character(text) ? before.substr(0, before.size() - text.size()) : "\uFFFD";
  }
  return repaired;
}

std::string printable(std::string_view text, bool ascii) {
  std::string shown;
  while (!text.empty()) {
    const std::string_view before = text;
    const std::optional<char32_t> character = take_character(text);
    if (!character) {
      shown += escape(static_cast<unsigned char>(before.front()), true);
    } else if (is_control(*character) || (ascii && *character >= 0x80)) {
      shown += escape(*character, *character < 0x80);
    } else {
      shown += before.substr(0, before.size() - text.size());
    }
  }
  return shown;
}

std::string path_text(const Path& path) { return join(path, " > "); }

std::string printable(const Path& path, bool ascii) { return printable(path_text(path), ascii); }

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  const std::size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::optional<double> leading_number(std::string_view text) {
  double value = 0;
  const auto result = std::from_chars(text.data(), text.data() + text.size(), value);
  return result.ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = lower_case(letter);
  return text;
}

}  // namespace stepwatch::detail
