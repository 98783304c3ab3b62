// Which of the definitions in format/definitions.hpp hold for a recorder.
#pragma once

#include <stepwatch/detail/api.h>

#include <stepwatch/recorder.hpp>
#include <string>
#include <vector>

namespace stepwatch::detail {

struct SharedState;

// Automatic recording has become active in this process; it serves one recorder at a time. Null
// stands for the process-wide one.
STEPWATCH_API void note_automatic_recording(RecorderBase* recorder) noexcept;
// What the program counts itself wins over what is found. Lengths give all three counts.
STEPWATCH_API void note_own_counts(const Work& work, bool with_lengths) noexcept;

std::vector<std::string> definitions_in_use(const SharedState& shared);

}  // namespace stepwatch::detail
