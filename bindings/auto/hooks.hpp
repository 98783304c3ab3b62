// What runs at each call that an adapter hooks, before any of the adapter's Python does.
#pragma once

#include "bindings.hpp"

namespace stepwatch::python {

// While a thread's is busy, that thread's calls of a gated function go straight through.
struct CallGate {
  bool busy = false;
};

// The result that stands for a call that raised.
nb::handle failed_result();

// Calls `action`, and hands an error that it raises to `on_error`, whose result then counts. Null,
// with Python's error set, if that raises too.
PyObject* call_guarded(PyObject* on_error, PyObject* action, PyObject* const* arguments,
                       std::size_t count);

}  // namespace stepwatch::python
