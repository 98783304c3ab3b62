// Keeps a run file under its size limit.
#pragma once

#include <cstdint>
#include <string>

namespace stepwatch::detail {

// Traces take at most one part in so many of the limit, once a file has been shortened.
inline constexpr std::uint64_t kTraceShare = 8;

// Replaces the file, atomically, with a smaller one that has the same statistics. Steps and
// sensors in its newest quarter stay as they are, and older ones are thinned. Gives the new size.
// Throws Error, and then leaves the file as it was.
std::uint64_t compact(const std::string& path, std::uint64_t max_bytes);

}  // namespace stepwatch::detail
