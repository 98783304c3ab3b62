// Adds up the FLOPs of the operators that torch runs, as `_core.OperatorCounter`.
#pragma once

#include <nanobind/nanobind.h>

namespace stepwatch::python {

void bind_operator_counter(nanobind::module_& module);

}  // namespace stepwatch::python
