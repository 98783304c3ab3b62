#include "arguments.hpp"

#include <algorithm>
#include <climits>
#include <limits>
#include <utility>

#include "interpreter.hpp"

namespace stepwatch::python {
namespace {

bool bind_keyword(PyObject* keyword, PyObject* value, const Signature& signature,
                  std::span<PyObject*> values) {
  std::string_view text;
  if (!read_text(keyword, text)) return false;
  const auto name = std::ranges::find(signature.names, text);
  if (name == signature.names.end()) {
    PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", signature.function,
                 keyword);
    return false;
  }
  PyObject*& slot = values[static_cast<std::size_t>(name - signature.names.begin())];
  if (slot != nullptr) {
    PyErr_Format(PyExc_TypeError, "%s() got multiple values for argument %R", signature.function,
                 keyword);
    return false;
  }
  slot = value;
  return true;
}

bool append_length(PyObject* value, const char* what, std::vector<std::int64_t>& lengths) {
  if (PyIndex_Check(value) == 0) {
    PyErr_Format(PyExc_TypeError, "%s must be an int or a flat sequence of ints, and has a %s",
                 what, Py_TYPE(value)->tp_name);
    return false;
  }
  lengths.push_back(PyNumber_AsSsize_t(value, nullptr));
  return PyErr_Occurred() == nullptr;
}

}  // namespace

bool bind_slowly(const Call& call, const Signature& signature, std::span<PyObject*> values) {
  if (std::cmp_greater(call.count, signature.positional)) {
    PyErr_Format(PyExc_TypeError, "%s() takes at most %zu positional arguments (%zd given)",
                 signature.function, signature.positional, call.count);
    return false;
  }
  std::copy_n(call.arguments, call.count, values.begin());
  const Py_ssize_t keywords = call.keywords != nullptr ? PyTuple_GET_SIZE(call.keywords) : 0;
  for (Py_ssize_t at = 0; at < keywords; ++at) {
    if (!bind_keyword(PyTuple_GET_ITEM(call.keywords, at), call.arguments[call.count + at],
                      signature, values)) {
      return false;
    }
  }
  for (std::size_t at = 0; at < signature.required; ++at) {
    if (values[at] != nullptr) continue;
    PyErr_Format(PyExc_TypeError, "%s() missing required argument '%s'", signature.function,
                 signature.names[at]);
    return false;
  }
  return true;
}

bool read_text_slowly(PyObject* name, std::string_view& text) {
  if (!PyUnicode_Check(name)) {
    PyErr_Format(PyExc_TypeError, "a name must be a str, not %s", Py_TYPE(name)->tp_name);
    return false;
  }
  Py_ssize_t size = 0;
  if (const char* bytes = PyUnicode_AsUTF8AndSize(name, &size)) {
    text = {bytes, static_cast<std::size_t>(size)};
  } else {
    // A lone surrogate. The core counts and reports a name that is not UTF-8.
    PyErr_Clear();
    text = "\xED\xA0\x80";
  }
  return true;
}

bool read_layer(PyObject* value, int& layer) {
  layer = kNoLayer;
  if (value == nullptr || value == Py_None) return true;
  if (PyIndex_Check(value) == 0) {
    PyErr_Format(PyExc_TypeError, "layer must be an int or None, not %s", Py_TYPE(value)->tp_name);
    return false;
  }
  const Py_ssize_t number = PyNumber_AsSsize_t(value, nullptr);
  if (PyErr_Occurred() != nullptr) return false;
  if (number < 0 || number > INT_MAX) {
    PyErr_Format(PyExc_ValueError, "layer must be from 0 to %d, not %R", INT_MAX, value);
    return false;
  }
  layer = static_cast<int>(number);
  return true;
}

bool read_number(PyObject* value, const char* what, double& number) {
  number = PyFloat_AsDouble(value);
  if (number != -1 || PyErr_Occurred() == nullptr) return true;
  if (PyErr_ExceptionMatches(PyExc_OverflowError) != 0) {  // a bad value, for the core to drop
    PyErr_Clear();
    number = std::numeric_limits<double>::infinity();
    return true;
  }
  if (PyErr_ExceptionMatches(PyExc_TypeError) != 0) {
    PyErr_Format(PyExc_TypeError, "%s must be a number, not %s", what, Py_TYPE(value)->tp_name);
  }
  return false;
}

bool read_amount(PyObject* value, const char* what, std::optional<double>& amount) {
  return value == nullptr || value == Py_None || read_number(value, what, amount.emplace());
}

bool read_lengths(PyObject* value, const char* what, std::vector<std::int64_t>& lengths) {
  return or_python_error([&] {
    const auto append = [&](nb::handle item) {
      if (!append_length(item.ptr(), what, lengths)) throw nb::python_error();
    };
    nb::object items = nb::borrow(value);
    if (!PyList_Check(value) && nb::hasattr(items, "tolist")) items = items.attr("tolist")();
    if (nb::isinstance<nb::iterable>(items)) {
      for (const nb::handle item : items) append(item);
    } else {
      append(items);
    }
  });
}

}  // namespace stepwatch::python
