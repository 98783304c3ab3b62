// Follows a thread's chain of frames, while the thread may be changing it.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "system/stacks/own_memory.hpp"
#include "system/stacks/python_threads.hpp"

namespace stepwatch::detail {

struct PythonFrame {
  Address code = 0;
  std::ptrdiff_t place = 0;  // of its instruction, in code units; -1 before the first
  bool is_generator = false;
};

// Past this depth the walk ends, and the outermost frames stay unknown.
inline constexpr std::size_t kMostFramesWalked = 4096;

struct FrameChain {
  std::vector<PythonFrame> frames;  // the innermost first
  // The frame at which the chain ended. One that is cut short by a race ends at an unusual one.
  Address root = 0;
};

class FrameWalker {
 public:
  FrameWalker(const PythonInterpreter& python, OwnMemory& memory);

  // Null if the chain is torn or the state is now another thread's; else valid until the next call.
  // `blocks` is the memory that the thread's last walk needed, and is brought up to date.
  FrameChain* walk(const PythonThreadState& thread, std::vector<Address>& blocks);

 private:
  struct Link {
    Address caller = 0;
    std::optional<PythonFrame> frame;  // absent for one that only marks an entry from C
  };

  bool follow(Address innermost);
  std::optional<Link> link_at(Address address);

  const PythonInterpreter& python_;
  MemorySnapshot snapshot_;
  FrameChain chain_;
};

}  // namespace stepwatch::detail
