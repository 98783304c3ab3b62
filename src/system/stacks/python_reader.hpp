// Reads the Python threads of this process from any thread, with no GIL, signal or privilege.
#pragma once

#include <stepwatch/detail/api.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "data/stacks/stack_samples.hpp"
#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

struct PythonThread {
  std::uint32_t thread = 0;     // the kernel's id
  StackId stack = kEmptyStack;  // empty for a native thread that runs no Python just now
  Activity activity = Activity::blocked;
  bool has_gil = false;  // also when it is blocked, and keeps the GIL meanwhile
};

// For one thread at a time. It takes no lock and keeps no file open, so a forked child can leak the
// one it inherits and make its own. It may outlive the interpreter, and then finds no threads.
class STEPWATCH_API PythonReader {
 public:
  explicit PythonReader(const PythonInterpreter& interpreter);
  ~PythonReader();

  // At most kMostSampledThreads, the oldest first, valid until the next call. A thread whose stack
  // could not be read is left out. `into` is the table of the last call, unless forget_table() came
  // between them.
  const std::vector<PythonThread>& read(StackTable& into);
  void forget_table();

  // Why nothing is read, as a sentence; empty while all is well. The system can begin to refuse at
  // any call of read().
  [[nodiscard]] const std::string& off_reason() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace stepwatch::detail
