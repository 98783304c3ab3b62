// Reading the small text files of /proc and /sys. A file that is missing reads as empty.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

std::string first_line_of(const std::filesystem::path& file);
// The first value of `key` in a file of "key : value" lines.
std::string field_of(const std::filesystem::path& file, std::string_view key);
// Sorted.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);

std::string_view without_blanks(std::string_view text);
std::vector<std::string_view> split_at(std::string_view text, char separator);
// The number that `text` starts with.
std::optional<double> leading_number(std::string_view text);

}  // namespace stepwatch::detail
