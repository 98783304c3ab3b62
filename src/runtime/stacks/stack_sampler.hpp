// Samples one recorder's Python threads and loader workers, on a thread of its own.
#pragma once

#include <atomic>
#include <memory>

#include "base/non_copyable.hpp"
#include "runtime/live/watchdog.hpp"
#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

class StackSampler : NonCopyable {
 public:
  // Starts the thread, or else only passes on why the interpreter cannot be read.
  StackSampler(const PythonInterpreter& interpreter, const std::shared_ptr<Collector>& collector,
               std::shared_ptr<Watchdog> watchdog);
  // It does not wait: the thread begins no other sample, and ends when it next wakes.
  ~StackSampler() { stopped_->store(true); }

 private:
  const std::shared_ptr<std::atomic<bool>> stopped_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace stepwatch::detail
