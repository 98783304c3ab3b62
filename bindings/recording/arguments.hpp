// Argument handling for the calls that use the CPython API directly. On failure each of these sets
// a Python error and gives false.
#pragma once

#include <Python.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stepwatch/recorder.hpp>
#include <string_view>
#include <vector>

namespace stepwatch::python {

// A vectorcall. The recorder is null for the process-wide one.
struct Call {
  detail::RecorderBase* recorder;
  PyObject* owner;  // the Python object that holds `recorder`
  PyObject* const* arguments;
  Py_ssize_t count;
  PyObject* keywords;

  [[nodiscard]] detail::ThreadState* thread() const noexcept {
    return detail::RecorderAccess::thread(recorder);
  }
};

// CPython calls it with the signature that its flags name.
template <class Function>
PyCFunction as_cfunction(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

struct Signature {
  const char* function;
  std::span<const char* const> names;
  std::size_t required;
  std::size_t positional;
};

bool bind_slowly(const Call& call, const Signature& signature, std::span<PyObject*> values);

// Fills `values`, which must start null, in the order of the signature's names.
inline bool bind(const Call& call, const Signature& signature, std::span<PyObject*> values) {
  const auto count = static_cast<std::size_t>(call.count);
  if (call.keywords != nullptr || count < signature.required || count > signature.positional) {
    return bind_slowly(call, signature, values);
  }
  for (std::size_t at = 0; at < signature.positional; ++at) {
    if (at < count) values[at] = call.arguments[at];
  }
  return true;
}

bool read_text_slowly(PyObject* name, std::string_view& text);

// The text lives as long as `name`.
inline bool read_text(PyObject* name, std::string_view& text) {
  if (!PyUnicode_CheckExact(name) || !PyUnicode_IS_COMPACT_ASCII(name))
    return read_text_slowly(name, text);
  text = {static_cast<const char*>(PyUnicode_DATA(name)),
          static_cast<std::size_t>(PyUnicode_GET_LENGTH(name))};
  return true;
}

// Null and None mean no layer.
bool read_layer(PyObject* value, int& layer);
bool read_number(PyObject* value, const char* what, double& number);
// Null and None leave it absent.
bool read_amount(PyObject* value, const char* what, std::optional<double>& amount);
// One whole number, or a sequence, array or tensor of them.
bool read_lengths(PyObject* value, const char* what, std::vector<std::int64_t>& lengths);

}  // namespace stepwatch::python
