// Sums samples by the place in the user's code that they were at.
#pragma once

#include <stepwatch/detail/api.h>

#include <functional>
#include <optional>
#include <stepwatch/code.hpp>
#include <string>
#include <vector>

#include "data/stacks/stack_samples.hpp"

namespace stepwatch::detail {

// Seconds, by stack. Those of a baseline may be taken off, so that some are negative.
using StackTimes = std::map<StackId, double>;
using SampleFilter = std::function<bool(const StackSample& sample, const ThreadStack& thread)>;

STEPWATCH_API StackTimes times_of(const StackSamples& stacks, const SampleFilter& counts);
STEPWATCH_API double total_of(const StackTimes& times);

struct LineTime {
  CodeLine code;
  double seconds = 0;
};

struct Hotspot {
  // The innermost line of the user's own. A stack that has none gives its outermost that says
  // something.
  LineTime at;
  // The library's function that this line calls, and then the deepest one under it that still has
  // most of its time. There may be neither. stepwatch's own functions are never among them.
  std::vector<LineTime> calls;
  std::optional<LineTime> caller;  // the next function of the user's outwards, if one has most
};

// The largest first. A comprehension counts as the function that it is in.
STEPWATCH_API std::vector<Hotspot> hotspots_of(const StackTable& table, const StackTimes& times);

// Whether a library's function only passes a call on, so that its name would tell a user nothing.
bool passes_call_on(const CodeLine& code);
bool is_in_stepwatch(const CodeLine& code);
// "forward" for "Net.forward".
STEPWATCH_API std::string_view unqualified(const CodeLine& code);
STEPWATCH_API Frame frame_of(const LineTime& line, double of_seconds);
// "decode (dataset.py:41)", or "sleep" for native code.
STEPWATCH_API std::string describe_code(const CodeLine& code);
// "decode (dataset.py:41), which calls open (Image.py:3409)"
STEPWATCH_API std::string describe_hotspot(const Hotspot& hotspot);

}  // namespace stepwatch::detail
