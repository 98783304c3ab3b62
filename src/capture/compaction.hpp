// Keeps a run file under its size limit.
#pragma once

#include <cstdint>
#include <string>

namespace stepwatch::detail {

// Replaces the file, atomically, with a smaller one that has the same statistics. Steps in its
// newest quarter stay as they are, and older ones are merged into longer rows. Gives the new size.
// Throws Error, and then leaves the file as it was.
std::uint64_t compact(const std::string& path, std::uint64_t max_bytes);

}  // namespace stepwatch::detail
