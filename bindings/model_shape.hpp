// A ModelShape in Python is keyword arguments, or a dict of the same.
#pragma once

#include <stepwatch/model_shape.hpp>
#include <string>

#include "bindings.hpp"

namespace stepwatch::python {

ModelShape changed_shape(ModelShape shape, const nb::dict& changes);
Dict<nb::str, Any> shape_as_dict(const ModelShape& shape);

// Of an int, or what stands for one, such as numpy's. Errors name `name`.
std::int64_t whole_number(const std::string& name, nb::handle value);

}  // namespace stepwatch::python
