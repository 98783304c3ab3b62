// Whether stacks may and can be sampled in this process.
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <string>

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::detail {

// STEPWATCH_STACKS, if it is set. While it is false, nothing may read a stack, even as a trial.
STEPWATCH_API std::optional<bool> stacks_setting();
// For `stepwatch doctor`. It tries both the reader and the workers' shared memory.
STEPWATCH_API std::string describe_stack_support(const PythonInterpreter& interpreter);

}  // namespace stepwatch::detail
