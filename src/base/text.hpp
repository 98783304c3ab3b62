// Names are users' text: checking it, and making it safe to print.
#pragma once

#include <optional>
#include <stepwatch/timing.hpp>
#include <string>
#include <string_view>

namespace stepwatch::detail {

// Removes one character from the front of `text`. Where that is not UTF-8, removes one byte and
// gives nothing.
std::optional<char32_t> take_character(std::string_view& text) noexcept;

// Why `name` cannot be used; null when it can.
const char* name_fault(std::string_view name) noexcept;

// Replaces each stray byte with U+FFFD.
std::string repair_utf8(std::string_view text);

// Spells out control characters and stray bytes, so that text cannot drive a terminal.
// With `ascii`, spells out every other character too.
std::string printable(std::string_view text, bool ascii = false);

// "forward > attention"
std::string printable(const Path& path, bool ascii = false);

}  // namespace stepwatch::detail
