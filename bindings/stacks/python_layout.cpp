// The only file that sees CPython's internal headers, and so a unit of its own.
#include <patchlevel.h>
#include <pyconfig.h>

#if PY_MINOR_VERSION <= 14 && !defined(Py_GIL_DISABLED) && !defined(PYPY_VERSION)
#define STEPWATCH_KNOWS_LAYOUT
#define Py_BUILD_CORE_MODULE
#endif

#include <Python.h>

#ifdef STEPWATCH_KNOWS_LAYOUT
#undef HAVE_STD_ATOMIC  // C's atomics are not C++, and plain integers are laid out alike
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#endif

#include <cstddef>

#include "stacks/python_layout.hpp"

namespace stepwatch::python {

#ifndef STEPWATCH_KNOWS_LAYOUT

void describe_layout(detail::PythonInterpreter& python) {
#ifdef Py_GIL_DISABLED
  python.off_reason = "The stacks of a free-threaded Python cannot be read.";
#else
  python.off_reason = "Stacks can be read in CPython 3.10 to 3.14, and this is " PY_VERSION ".";
#endif
}

#else

namespace {

using detail::Address;
using detail::PythonInterpreter;

template <class Object>
Address address_of(Object* object) {
  return reinterpret_cast<Address>(object);
}

void describe_threads(PythonInterpreter& python) {
  PyInterpreterState* state = PyInterpreterState_Get();
  python.state = address_of(state);
  python.gil = {.size = sizeof(_gil_runtime_state),
                .holder = offsetof(_gil_runtime_state, last_holder),
                .locked = offsetof(_gil_runtime_state, locked),
                .switches = offsetof(_gil_runtime_state, switch_number),
                .conditions = {offsetof(_gil_runtime_state, cond),
                               offsetof(_gil_runtime_state, switch_cond)}};
  PythonInterpreter::ThreadState& thread = python.thread;
  thread.previous = offsetof(PyThreadState, prev);
  thread.next = offsetof(PyThreadState, next);
  thread.interpreter = offsetof(PyThreadState, interp);
  thread.id = offsetof(PyThreadState, id);
  thread.pthread = offsetof(PyThreadState, thread_id);
#if PY_MINOR_VERSION == 10
  python.newest_thread = address_of(&state->tstate_head);
  thread.frame = offsetof(PyThreadState, frame);
#elif PY_MINOR_VERSION <= 12
  python.newest_thread = address_of(&state->threads.head);
  thread.frame = offsetof(PyThreadState, cframe);
  thread.frame_in_record = offsetof(_PyCFrame, current_frame);
#endif
#if PY_MINOR_VERSION <= 11
  python.gil.address = address_of(&_PyRuntime.ceval.gil);
#elif PY_MINOR_VERSION == 12
  python.gil.address = address_of(state->ceval.gil);
#else
  // These move between patch releases, so the running interpreter is asked.
  const _Py_DebugOffsets& published = _PyRuntime.debug_offsets;
  python.newest_thread = python.state + published.interpreter_state.threads_head;
  python.gil.address = python.state + published.interpreter_state.gil_runtime_state;
  thread.frame = published.thread_state.current_frame;
  thread.id += published.thread_state.thread_id - thread.pthread;
  thread.pthread = published.thread_state.thread_id;
#endif
}

void describe_frames(PythonInterpreter& python) {
  PythonInterpreter::Frame& frame = python.frame;
#if PY_MINOR_VERSION == 10
  frame.caller = offsetof(PyFrameObject, f_back);
  frame.code = offsetof(PyFrameObject, f_code);
  frame.instruction = offsetof(PyFrameObject, f_lasti);
  frame.owner = offsetof(PyFrameObject, f_gen);
#elif PY_MINOR_VERSION <= 12
  frame.caller = offsetof(_PyInterpreterFrame, previous);
  frame.code = offsetof(_PyInterpreterFrame, f_code);
  frame.instruction = offsetof(_PyInterpreterFrame, prev_instr);
  frame.owner = offsetof(_PyInterpreterFrame, owner);
#else
  const auto& published = _PyRuntime.debug_offsets.interpreter_frame;
  frame.caller = published.previous;
  frame.code = published.executable;
  frame.instruction = published.instr_ptr;
  frame.owner = published.owner;
#endif
}

void describe_code_objects(PythonInterpreter& python) {
  PythonInterpreter::Code& code = python.code;
  code.file = offsetof(PyCodeObject, co_filename);
  code.first_line = offsetof(PyCodeObject, co_firstlineno);
  code.line_table = offsetof(PyCodeObject, co_linetable);
  code.names = offsetof(PyCodeObject, co_names);
#if PY_MINOR_VERSION == 10
  code.name = offsetof(PyCodeObject, co_name);
  code.local_names = offsetof(PyCodeObject, co_varnames);
  code.bytecode = offsetof(PyCodeObject, co_code);
#else
  code.name = offsetof(PyCodeObject, co_qualname);
  code.local_names = offsetof(PyCodeObject, co_localsplusnames);
  code.bytecode = offsetof(PyCodeObject, co_code_adaptive);
  code.first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
#endif
#if PY_MINOR_VERSION >= 12
  code.version = offsetof(PyCodeObject, co_version);
#endif
}

}  // namespace

void describe_layout(PythonInterpreter& python) {
  python.minor_version = PY_MINOR_VERSION;
  python.code_type = address_of(&PyCode_Type);
  python.text_type = address_of(&PyUnicode_Type);
  python.bytes_type = address_of(&PyBytes_Type);
  python.stack_effect = PyCompile_OpcodeStackEffectWithJump;
  python.object = {.type = offsetof(PyObject, ob_type),
                   .size = offsetof(PyVarObject, ob_size),
                   .bytes_data = offsetof(PyBytesObject, ob_sval),
                   .tuple_items = offsetof(PyTupleObject, ob_item),
                   .text_length = offsetof(PyASCIIObject, length),
                   .text_state = offsetof(PyASCIIObject, state),
                   .ascii_data = sizeof(PyASCIIObject),
                   .other_text_data = sizeof(PyCompactUnicodeObject)};
  describe_threads(python);
  describe_frames(python);
  describe_code_objects(python);
}

#endif

}  // namespace stepwatch::python
