// Describes the running interpreter to the reader of stacks.
#pragma once

#include "system/stacks/python_interpreter.hpp"

namespace stepwatch::python {

// Needs the GIL, and leaves no Python error. It tries the description on the caller's own stack,
// and gives an `off_reason` where that fails.
detail::PythonInterpreter describe_interpreter();

// The part of that which comes from CPython's internal headers.
void describe_layout(detail::PythonInterpreter& python);

}  // namespace stepwatch::python
