// The context manager that `section` returns, written against the CPython API for speed.
#pragma once

#include "arguments.hpp"

namespace stepwatch::python {

// Adds the type `Section` to the module.
bool init_section(PyObject* module);

PyObject* make_section(const Call& call);

// For generators: each `with` of the section becomes a slice, and finishing makes one sample.
PyObject* begin_slices(PyObject* module, PyObject* section);
PyObject* finish_slices(PyObject* module, PyObject* section);

}  // namespace stepwatch::python
