// Places in a program's Python code, with how much time was spent there:
//
//   for (const stepwatch::Frame& frame : finding.frames)
//     std::cout << frame.function << " (" << frame.file << ':' << frame.line << ")\n";
#pragma once

#include <stepwatch/timing.hpp>
#include <string>

namespace stepwatch {

struct Frame {
  std::string function;
  std::string file;  // empty for native code, which has the name that its caller used
  int line = 0;
  double share = 0;  // of the time in question, with what it calls
};

// A line of the program in one section. Its share is of the loop's time after the warm-up.
struct SectionCode : Frame {
  Path section;  // empty outside any
};

}  // namespace stepwatch
