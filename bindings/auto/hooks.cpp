// The calls of Python here hold only plain pointers: an interpreter that exits may unwind a daemon
// thread out of them, without the GIL.
#include "auto/hooks.hpp"

#include <algorithm>
#include <vector>

#include "auto/python_objects.hpp"

namespace stepwatch::python {
namespace {

// `parts` are the adapter, its handler of errors, and the action.
PyObject* call_while_on(PyObject* parts, PyObject* const* arguments, Py_ssize_t count) {
  PyObject* is_on = PyObject_GetAttr(PyTuple_GET_ITEM(parts, 0), interned<"on">());
  if (is_on == nullptr) return nullptr;
  Py_DECREF(is_on);  // True and False outlive the reference
  if (is_on != Py_True) Py_RETURN_NONE;
  return call_guarded(PyTuple_GET_ITEM(parts, 1), PyTuple_GET_ITEM(parts, 2), arguments,
                      static_cast<std::size_t>(count));
}

Declared<"collections.abc.Callable[..., typing.Any]"> guarded(nb::handle adapter,
                                                              nb::handle on_error,
                                                              nb::handle action) {
  static PyMethodDef definition{
      "guarded", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_while_on)),
      METH_FASTCALL, nullptr};
  const nb::tuple parts = nb::make_tuple(adapter, on_error, action);
  return result_of([&] { return PyCFunction_New(&definition, parts.ptr()); });
}

// A Python function that wraps another. It stays what torch.compile can trace, but a call from C,
// as that of `module(x)` is, enters here first.
struct GatedFunction {
  PyObject* wrapper;
  PyObject* original;
  PyObject* threads;  // a `threading.local`, whose `loop` is a CallGate
  vectorcallfunc run_wrapper;
  // Of the last thread to call, since the lookup would cost as much as all the rest.
  std::uint64_t thread = 0;
  PyObject* gate = nullptr;
  const bool* is_busy = nullptr;
};

std::vector<GatedFunction> gated_functions;

auto find_gated(const PyObject* wrapper) {
  return std::ranges::find(gated_functions, wrapper, &GatedFunction::wrapper);
}

// Python code runs here, so the function may be ungated meanwhile.
bool look_up_gate(PyObject* wrapper, PyObject* threads, std::uint64_t thread) {
  Py_INCREF(threads);
  PyObject* gate = PyObject_GetAttr(threads, interned<"loop">());
  Py_DECREF(threads);
  if (gate == nullptr) return false;
  CallGate* found = nullptr;
  const auto gated = find_gated(wrapper);
  if (gated != gated_functions.end() && nb::try_cast(nb::handle(gate), found)) {
    gated->thread = thread;
    gated->is_busy = &found->busy;
    std::swap(gated->gate, gate);
  }
  Py_XDECREF(gate);
  return true;
}

PyObject* call_gated(PyObject* wrapper, PyObject* const* arguments, std::size_t count,
                     PyObject* names) {
  const GatedFunction& gated = *find_gated(wrapper);
  const std::uint64_t thread = PyThreadState_GetID(PyThreadState_Get());
  const vectorcallfunc run_wrapper = gated.run_wrapper;
  if (gated.thread != thread) {
    if (!look_up_gate(wrapper, gated.threads, thread)) return nullptr;
  } else if (*gated.is_busy) {
    return PyObject_Vectorcall(gated.original, arguments, count, names);
  }
  return run_wrapper(wrapper, arguments, count, names);
}

void set_vectorcall(PyObject* function, vectorcallfunc entry) {
#if PY_VERSION_HEX >= 0x030C0000
  PyFunction_SetVectorcall(reinterpret_cast<PyFunctionObject*>(function), entry);
#else
  reinterpret_cast<PyFunctionObject*>(function)->vectorcall = entry;
#endif
}

// The wrapper must itself hold `original`. What this returns undoes it, once.
Declared<"collections.abc.Callable[[], None]"> gate_function(nb::handle wrapper,
                                                             nb::handle original,
                                                             nb::handle threads) {
  if (!PyFunction_Check(wrapper.ptr())) throw nb::type_error("only a function can be gated");
  gated_functions.push_back({.wrapper = wrapper.inc_ref().ptr(),
                             .original = original.ptr(),
                             .threads = threads.inc_ref().ptr(),
                             .run_wrapper = PyVectorcall_Function(wrapper.ptr())});
  set_vectorcall(wrapper.ptr(), call_gated);
  return nb::cpp_function([wrapper] {
    const auto found = find_gated(wrapper.ptr());
    if (found == gated_functions.end()) return;
    const GatedFunction gated = *found;
    set_vectorcall(gated.wrapper, gated.run_wrapper);
    gated_functions.erase(found);
    for (PyObject* each : {gated.gate, gated.threads, gated.wrapper}) Py_XDECREF(each);
  });
}

}  // namespace

nb::handle failed_result() {
  static const nb::handle result = nb::module_::import_("builtins").attr("object")().release();
  return result;
}

PyObject* call_guarded(PyObject* on_error, PyObject* action, PyObject* const* arguments,
                       std::size_t count) {
  if (PyObject* result = PyObject_Vectorcall(action, arguments, count, nullptr)) return result;
  PyObject* error = nb::python_error().value().inc_ref().ptr();
  PyObject* result = PyObject_CallOneArg(on_error, error);
  Py_DECREF(error);
  return result;
}

void bind_hooks(nb::module_& module) {
  module.attr("FAILED") = failed_result();
  nb::class_<CallGate>(module, "CallGate").def(nb::init<>()).def_rw("busy", &CallGate::busy);
  module.def("guarded", guarded);
  module.def("gate_function", gate_function);
}

}  // namespace stepwatch::python
