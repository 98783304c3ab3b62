// Calls Python before and after a method that is written in C. The method's descriptor stays the
// same object, so whatever knows it by identity (torch.compile, pickle, subclasses) sees no change.
#include <array>
#include <cstddef>
#include <utility>

#include "bindings.hpp"

namespace stepwatch::python {
namespace {

// Never freed: a bound method that was made during a watch points here for as long as it lives.
struct Slot {
  PyMethodDescrObject* descriptor = nullptr;
  PyMethodDef* original = nullptr;
  PyMethodDef watched{};
  PyObject* begin = nullptr;
  PyObject* failed = nullptr;
};

constexpr std::size_t kSlotCount = 8;
std::array<Slot, kSlotCount> slots;

// Null with an error set, which can only be the program's own, such as KeyboardInterrupt.
nb::object call_begin(const Slot& slot, PyObject* self, PyObject* args, PyObject* kwargs) {
  const Py_ssize_t count = PyTuple_Size(args);
  const nb::object all = nb::steal(PyTuple_New(count + 1));
  const nb::object named = kwargs != nullptr ? nb::borrow(kwargs) : nb::steal(PyDict_New());
  if (!all.is_valid() || !named.is_valid()) return {};
  for (Py_ssize_t at = 0; at <= count; ++at)
    PyTuple_SetItem(all.ptr(), at, Py_NewRef(at == 0 ? self : PyTuple_GetItem(args, at - 1)));
  const nb::object begin = nb::borrow(slot.begin);
  return nb::steal(PyObject_CallFunctionObjArgs(begin.ptr(), all.ptr(), named.ptr(), nullptr));
}

// Holds only plain pointers across the method: an interpreter that exits may unwind a daemon thread
// out of it, without the GIL.
PyObject* call_watched(const Slot& slot, PyObject* self, PyObject* args, PyObject* kwargs) {
  const auto method = reinterpret_cast<PyCFunctionWithKeywords>(
      reinterpret_cast<void (*)()>(slot.original->ml_meth));
  if (slot.begin == nullptr) return method(self, args, kwargs);
  PyObject* end = call_begin(slot, self, args, kwargs).release().ptr();
  if (end == nullptr) return nullptr;
  PyObject* result = method(self, args, kwargs);
  if (end != Py_None && result == nullptr) {
    const nb::error_scope keep_the_methods_error;
    Py_XDECREF(PyObject_CallOneArg(end, slot.failed));
  } else if (end != Py_None) {
    PyObject* ended = PyObject_CallOneArg(end, result);
    if (ended == nullptr) Py_CLEAR(result);
    Py_XDECREF(ended);
  }
  Py_DECREF(end);
  return result;
}

template <std::size_t... Index>
constexpr std::array<PyCFunctionWithKeywords, kSlotCount> entries(
    std::index_sequence<Index...> /*indices*/) {
  return {[](PyObject* self, PyObject* args, PyObject* kwargs) {
    return call_watched(slots[Index], self, args, kwargs);
  }...};
}

Declared<"collections.abc.Callable[[], None]"> watch_method(
    nb::handle method, const Callable<nb::object(Any, Any)>& begin, nb::handle failed) {
  auto* descriptor = reinterpret_cast<PyMethodDescrObject*>(method.ptr());
  if (!Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type) ||
      descriptor->d_method->ml_flags != (METH_VARARGS | METH_KEYWORDS)) {
    throw nb::type_error("only a method in C that takes a tuple and keywords can be watched");
  }
  std::size_t index = 0;
  while (index < kSlotCount && slots[index].descriptor != nullptr &&
         slots[index].descriptor != descriptor) {
    ++index;
  }
  if (index == kSlotCount) throw nb::value_error("too many methods are watched");
  Slot& slot = slots[index];
  if (slot.begin != nullptr) throw nb::value_error("the method is already watched");
  if (slot.descriptor == nullptr) {
    method.inc_ref();
    slot.descriptor = descriptor;
    slot.original = descriptor->d_method;
    slot.watched = *slot.original;
    slot.watched.ml_meth = reinterpret_cast<PyCFunction>(
        reinterpret_cast<void (*)()>(entries(std::make_index_sequence<kSlotCount>{})[index]));
  }
  slot.begin = begin.inc_ref().ptr();
  slot.failed = failed.inc_ref().ptr();
  descriptor->d_method = &slot.watched;
  return nb::cpp_function([&slot] {
    slot.descriptor->d_method = slot.original;
    Py_CLEAR(slot.begin);
  });
}

}  // namespace

void bind_method_watch(nb::module_& module) { module.def("watch_method", watch_method); }

}  // namespace stepwatch::python
