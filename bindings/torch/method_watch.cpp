// Calls Python before and after a method that is written in C. The method's descriptor stays the
// same object, so whatever knows it by identity (torch.compile, pickle, subclasses) sees no change.
#include <array>
#include <cstddef>
#include <utility>

#include "auto/hooks.hpp"
#include "bindings.hpp"

namespace stepwatch::python {
namespace {

// Never freed: a bound method that was made during a watch points here for as long as it lives.
struct Slot {
  PyMethodDescrObject* descriptor = nullptr;
  PyMethodDef* original = nullptr;
  PyMethodDef watched{};
  PyObject* begin = nullptr;
  PyObject* on_error = nullptr;  // of what `begin` returns
  PyObject* ignored = nullptr;   // a set of the first arguments with which a call is of no interest
  bool skips_host_tensors = false;
};

constexpr std::size_t kSlotCount = 32;
std::array<Slot, kSlotCount> slots;

// An optimizer reads scalars on the CPU for each weight, so these are told without running Python.
struct HostTensors {
  PyObject* type = nullptr;
  PyObject* has_mode = nullptr;  // a torch function mode would see the question
  PyObject* is_cpu = nullptr;

  [[nodiscard]] bool include(PyObject* object) const {
    if (reinterpret_cast<PyObject*>(Py_TYPE(object)) != type) return false;
    if (answer(PyObject_CallNoArgs(has_mode)) != Py_False) return false;
    return answer(PyObject_GetAttr(object, is_cpu)) == Py_True;
  }

  // Only to compare with True and False, which outlive the reference.
  static const PyObject* answer(PyObject* result) {
    if (result == nullptr) PyErr_Clear();
    Py_XDECREF(result);
    return result;
  }
};
HostTensors host_tensors;

void describe_host_tensors(nb::handle type, const Callable<bool()>& has_mode) {
  if (host_tensors.type != nullptr) return;
  host_tensors = {.type = type.inc_ref().ptr(),
                  .has_mode = has_mode.inc_ref().ptr(),
                  .is_cpu = PyUnicode_InternFromString("is_cpu")};
}

// Null with an error set, which can only be the program's own, such as KeyboardInterrupt.
nb::object call_begin(const Slot& slot, PyObject* self, PyObject* args, PyObject* kwargs) {
  const Py_ssize_t count = args != nullptr ? PyTuple_Size(args) : 0;
  const nb::object all = nb::steal(PyTuple_New(count + 1));
  const nb::object named = kwargs != nullptr ? nb::borrow(kwargs) : nb::steal(PyDict_New());
  if (!all.is_valid() || !named.is_valid()) return {};
  for (Py_ssize_t at = 0; at <= count; ++at)
    PyTuple_SetItem(all.ptr(), at, Py_NewRef(at == 0 ? self : PyTuple_GetItem(args, at - 1)));
  const nb::object begin = nb::borrow(slot.begin);
  return nb::steal(PyObject_CallFunctionObjArgs(begin.ptr(), all.ptr(), named.ptr(), nullptr));
}

// `args` is null for a method that takes none.
PyObject* call_original(const Slot& slot, PyObject* self, PyObject* args, PyObject* kwargs) {
  const PyCFunction method = slot.original->ml_meth;
  if (args == nullptr) return method(self, nullptr);
  return reinterpret_cast<PyCFunctionWithKeywords>(reinterpret_cast<void (*)()>(method))(self, args,
                                                                                         kwargs);
}

bool is_ignored(const Slot& slot, PyObject* args) {
  if (args == nullptr || PyTuple_GET_SIZE(args) == 0 || PySet_GET_SIZE(slot.ignored) == 0)
    return false;
  PyObject* first = PyTuple_GET_ITEM(args, 0);
  // The hash of a class that is written in Python may be the program's own code.
  if (PyType_HasFeature(Py_TYPE(first), Py_TPFLAGS_HEAPTYPE) != 0) return false;
  const int found = PySet_Contains(slot.ignored, first);
  if (found < 0) PyErr_Clear();
  return found > 0;
}

// Takes the method's result, or null, and returns what its caller is to get.
PyObject* call_end(PyObject* on_error, PyObject* end, PyObject* result) {
  // The handler of a signal that came meanwhile would otherwise run, and raise, inside `end`.
  if (result != nullptr && PyErr_CheckSignals() != 0) Py_CLEAR(result);
  if (result == nullptr) {
    const nb::error_scope keep_the_methods_error;
    PyObject* failed = failed_result().ptr();
    Py_XDECREF(call_guarded(on_error, end, &failed, 1));
    return nullptr;
  }
  PyObject* ended = call_guarded(on_error, end, &result, 1);
  if (ended == nullptr) Py_CLEAR(result);
  Py_XDECREF(ended);
  return result;
}

// Holds only plain pointers across the method: an interpreter that exits may unwind a daemon thread
// out of it, without the GIL.
PyObject* call_watched(const Slot& slot, PyObject* self, PyObject* args, PyObject* kwargs) {
  if (slot.begin == nullptr || is_ignored(slot, args) ||
      (slot.skips_host_tensors && host_tensors.include(self)))
    return call_original(slot, self, args, kwargs);
  PyObject* on_error = Py_NewRef(slot.on_error);
  PyObject* end = call_begin(slot, self, args, kwargs).release().ptr();
  PyObject* result = end != nullptr ? call_original(slot, self, args, kwargs) : nullptr;
  if (end != nullptr && end != Py_None) result = call_end(on_error, end, result);
  Py_XDECREF(end);
  Py_DECREF(on_error);
  return result;
}

template <std::size_t... Index>
PyCFunction entry_of(std::size_t index, bool has_arguments,
                     std::index_sequence<Index...> /*indices*/) {
  constexpr std::array<PyCFunction, kSlotCount> kWithout{[](PyObject* self, PyObject* /*none*/) {
    return call_watched(slots[Index], self, nullptr, nullptr);
  }...};
  constexpr std::array<PyCFunctionWithKeywords, kSlotCount> kWith{
      [](PyObject* self, PyObject* args, PyObject* kwargs) {
        return call_watched(slots[Index], self, args, kwargs);
      }...};
  if (!has_arguments) return kWithout.at(index);
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(kWith.at(index)));
}

Declared<"collections.abc.Callable[[], None]"> watch_method(
    nb::handle method, const Callable<nb::object(Any, Any)>& begin, nb::handle on_error,
    const nb::typed<nb::set, Any>& ignored, bool skips_host_tensors) {
  auto* descriptor = reinterpret_cast<PyMethodDescrObject*>(method.ptr());
  const int flags =
      Py_IS_TYPE(method.ptr(), &PyMethodDescr_Type) ? descriptor->d_method->ml_flags : 0;
  if (flags != METH_NOARGS && flags != (METH_VARARGS | METH_KEYWORDS))
    throw nb::type_error(
        "only a method in C that takes a tuple and keywords, or nothing, can be watched");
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
    slot.watched.ml_meth =
        entry_of(index, flags != METH_NOARGS, std::make_index_sequence<kSlotCount>{});
  }
  slot.begin = begin.inc_ref().ptr();
  slot.on_error = on_error.inc_ref().ptr();
  slot.ignored = ignored.inc_ref().ptr();
  slot.skips_host_tensors = skips_host_tensors;
  descriptor->d_method = &slot.watched;
  return nb::cpp_function([&slot] {
    slot.descriptor->d_method = slot.original;
    Py_CLEAR(slot.begin);
    Py_CLEAR(slot.on_error);
    Py_CLEAR(slot.ignored);
  });
}

}  // namespace

void bind_method_watch(nb::module_& module) {
  module.def("watch_method", watch_method);
  module.def("describe_host_tensors", describe_host_tensors);
}

}  // namespace stepwatch::python
