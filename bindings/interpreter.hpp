// Crossing between the core and Python, on any thread and at any time.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <functional>
#include <new>
#include <stepwatch/error.hpp>
#include <string>
#include <utility>

#include "base/thread_id.hpp"

namespace stepwatch::python {

namespace nb = nanobind;

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which the core's noexcept frames would turn into an abort. Later versions park the thread.
// That unwinding has no exception object, which UBSan would report.
template <class Action>
__attribute__((no_sanitize("null"))) auto parking_at_shutdown(Action action) {
  try {
    return action();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

// So that a slow disk or device does not hold up the job's other threads. Not nanobind's guard,
// whose destructor would abort on a daemon thread that is still waiting at shutdown.
inline void without_gil(const std::function<void()>& action) {
  if (!nb::is_alive() || PyGILState_Check() == 0) {
    action();
    return;
  }
  struct Reacquire {
    PyThreadState* state;
    ~Reacquire() {
      parking_at_shutdown([this] { PyEval_RestoreThread(state); });
    }
  };
  const Reacquire reacquire{PyEval_SaveThread()};
  action();
}

// So that Ctrl-C ends long work that never passes through the interpreter.
inline void raise_pending_signal() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

inline int raise_again(void* raised) {
  const nb::object value = nb::steal(static_cast<PyObject*>(raised));
  PyErr_SetObject(value.type().ptr(), value.ptr());
  return -1;
}

// Runs Python for the core, which gets an Error in place of a Python exception. The core carries on
// after any failure, so Ctrl-C and a signal handler's exit are raised again once it returns.
template <class Action>
auto call_python(Action action) {
  const PyGILState_STATE state = parking_at_shutdown(PyGILState_Ensure);
  struct Release {
    PyGILState_STATE state;
    ~Release() { PyGILState_Release(state); }
  };
  const Release release{state};
  try {
    return parking_at_shutdown(action);
  } catch (const nb::python_error& error) {
    const std::string message = nb::repr(error.value()).c_str();
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    if (error.matches(PyExc_SystemExit) && std::cmp_equal(detail::own_thread_id(), getpid()))
      Py_AddPendingCall(raise_again, error.value().inc_ref().ptr());
    throw Error(message);
  }
}

// For calls on the CPython API: false, with Python's error set, when `action` throws.
template <class Action>
bool or_python_error(Action action) {
  try {
    action();
    return true;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  }
  return false;
}

// Drops a reference from any thread; after the interpreter is gone, leaks it.
inline void release_reference(PyObject* object) noexcept {
  if (nb::is_alive()) call_python([object] { Py_DECREF(object); });
}

}  // namespace stepwatch::python
