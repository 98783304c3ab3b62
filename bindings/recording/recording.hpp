// The recording calls. They are plain builtins: faster than nanobind's functions, and of a kind
// that torch.compile can be told to skip. stub_patterns.txt has their types.
#pragma once

#include <nanobind/nanobind.h>

namespace stepwatch::python {

// Adds them as functions of the module, and as methods of the recorder's type.
void bind_recording(nanobind::module_& module, nanobind::handle recorder_type);

}  // namespace stepwatch::python
