#include "export/spelling.hpp"

#include <array>
#include <charconv>
#include <cmath>

namespace stepwatch::detail {

std::string escaped(std::string_view text, std::string_view special, char mark) {
  std::string marked;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) marked += mark;
    marked += letter;
  }
  return marked;
}

std::string slashed(const Path& path) {
  std::string text;
  for (const std::string& name : path)
    text += (&name == &path.front() ? "" : "/") + escaped(name, "/\\");
  return text;
}

std::string process_label(const Process& process) {
  if (!process.rank) return "process " + std::to_string(process.pid);
  return "rank " + std::to_string(*process.rank) +
         (process.first_step > 0 ? " from step " + std::to_string(process.first_step) : "");
}

void append_shortest(std::string& text, double number) {
  std::array<char, 32> digits{};
  // Otherwise 100000 tokens would be written "1e+05".
  const bool whole = std::abs(number) < 1e15 && std::floor(number) == number;
  const auto written =
      whole ? std::to_chars(digits.begin(), digits.end(), number, std::chars_format::fixed)
            : std::to_chars(digits.begin(), digits.end(), number);
  text.append(digits.data(), written.ptr);
}

}  // namespace stepwatch::detail
