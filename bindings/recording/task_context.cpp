#include "task_context.hpp"

#include <nanobind/nanobind.h>

#include <array>
#include <map>
#include <utility>

#include "record/tasks/tasks.hpp"

namespace stepwatch::python {

struct TaskLink {
  PyObject base;
  std::uint64_t frame;  // 0 once the section has ended
  TaskLink* outer;      // owned
};

namespace {

PyTypeObject* link_type = nullptr;
PyObject* innermost_link = nullptr;  // the context variable

// Runs without the GIL when a C++ section asks, and reads only its own thread's state.
std::uintptr_t running_task() noexcept {
  const PyThreadState* state = PyGILState_GetThisThreadState();
  return state != nullptr ? task_of(state) : 0;
}

void destroy_link(PyObject* self) {
  Py_XDECREF(reinterpret_cast<TaskLink*>(self)->outer);
  PyObject_Free(self);
  Py_DECREF(link_type);
}

TaskLink* first_open(TaskLink* link) noexcept {
  while (link != nullptr && link->frame == 0) link = link->outer;
  return link;
}

// Borrowed: the context keeps it alive.
TaskLink* innermost_open_link() noexcept {
  PyObject* value = nullptr;
  if (PyContextVar_Get(innermost_link, nullptr, &value) != 0) PyErr_Clear();
  Py_XDECREF(value);
  return value != nullptr && Py_IS_TYPE(value, link_type)
             ? first_open(reinterpret_cast<TaskLink*>(value))
             : nullptr;
}

}  // namespace

bool init_task_context() {
  static std::array<PyType_Slot, 2> slots{
      {{Py_tp_dealloc, reinterpret_cast<void*>(destroy_link)}, {0, nullptr}}};
  static PyType_Spec spec{"stepwatch._core.TaskLink", sizeof(TaskLink), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  link_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  innermost_link = PyContextVar_New("stepwatch_section", nullptr);
  return link_type != nullptr && innermost_link != nullptr;
}

void announce_task(detail::ThreadState& thread) noexcept {
  // The chain also holds sections of other recorders and threads.
  const TaskLink* link = innermost_open_link();
  while (link != nullptr && !detail::frame_is_open(thread, link->frame)) link = link->outer;
  detail::expect_task(thread, running_task, link != nullptr ? link->frame : 0);
}

void watch_for_end_of_task(detail::ThreadState& thread) {
  namespace nb = nanobind;
  using Key = std::pair<std::uintptr_t, const detail::ThreadState*>;
  // Never destroyed, as Python is gone by then. The GIL guards it.
  static auto* const watches = new std::map<Key, nb::object>;
  const PyThreadState* state = PyThreadState_Get();
  const Key key(task_of(state), &thread);
  if (key.first == 0 || watches->contains(key)) return;
  const nb::object ended =
      nb::cpp_function([key, end = detail::task_ender(thread, key.first)](nb::handle /*watch*/) {
        end();
        watches->erase(key);
      });
  (*watches)[key] = nb::weakref(state->context, ended);
}

TaskLink* push_task_link(std::uint64_t frame) noexcept {
  TaskLink* link = PyObject_New(TaskLink, link_type);
  if (link != nullptr) {
    link->frame = frame;
    link->outer = innermost_open_link();
    Py_XINCREF(link->outer);
    Py_XDECREF(PyContextVar_Set(innermost_link, &link->base));
  }
  PyErr_Clear();
  return link;
}

// The variable is not set back, because a section can end in another context than it began in.
void close_task_link(TaskLink* link) noexcept {
  link->frame = 0;
  // Skipping ended links keeps the chain short when tasks start each other for ever.
  TaskLink* outer = first_open(link->outer);
  Py_XINCREF(outer);
  TaskLink* skipped = std::exchange(link->outer, outer);
  Py_XDECREF(skipped);
  Py_DECREF(link);
}

}  // namespace stepwatch::python
