// How names, paths and numbers are spelled for other tools.
#pragma once

#include <stepwatch/run.hpp>
#include <string>

namespace stepwatch::detail {

// With `mark` before each of the letters in `special`.
std::string escaped(std::string_view text, std::string_view special, char mark = '\\');

// "forward/attention". A name's own "/" and "\" get a backslash, so that no two paths are alike.
std::string slashed(const Path& path);

// "rank 3", "rank 3 from step 400" after a restart, or "process 4711".
std::string process_label(const Process& process);

// The shortest text that reads back as the same finite number. A whole one has no exponent.
void append_shortest(std::string& text, double number);

}  // namespace stepwatch::detail
