#include "section.hpp"

#include <algorithm>
#include <memory>
#include <new>
#include <optional>
#include <utility>
#include <vector>

#include "task_context.hpp"

namespace stepwatch::python {
namespace {

// One `with` that has not ended.
struct Entry {
  detail::Span span;
  TaskLink* link = nullptr;
  std::uintptr_t flow = 0;  // the task or thread that began it; 0 when there is no entry
};

struct Rarities {
  std::vector<Entry> earlier;  // when one object is entered again before it has ended
  std::optional<detail::Slices> slices;
};

struct Section {
  PyObject base;
  PyObject* name;
  PyObject* owner;
  detail::RecorderBase* recorder;
  std::string_view text;
  int layer;
  Entry entry;
  Rarities* rarities;
};

PyTypeObject* section_type = nullptr;

// Freed objects, kept for the next call. The GIL guards them.
std::array<Section*, 32> spare_sections;
std::size_t spare_count = 0;

Section& section_of(PyObject* object) { return *reinterpret_cast<Section*>(object); }

std::uintptr_t flow_of(const PyThreadState* state) {
  const std::uintptr_t task = task_of(state);
  return task != 0 ? task : reinterpret_cast<std::uintptr_t>(state);
}

Rarities& rarities_of(Section& section) {
  if (section.rarities == nullptr) section.rarities = new Rarities;
  return *section.rarities;
}

template <class Action>
bool or_memory_error(Action action) noexcept {
  try {
    action();
    return true;
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
    return false;
  }
}

// Takes the calling task's or thread's latest entry; failing that, the latest of all.
Entry take_entry(Section& section) {
  if (section.rarities == nullptr || section.rarities->earlier.empty())
    return std::exchange(section.entry, {});
  std::vector<Entry>& earlier = section.rarities->earlier;
  const std::uintptr_t flow = flow_of(PyThreadState_Get());
  const auto own = std::find_if(earlier.rbegin(), earlier.rend(),
                                [&](const Entry& entry) { return entry.flow == flow; });
  if (section.entry.flow != flow && own != earlier.rend()) {
    const Entry taken = *own;
    earlier.erase(std::next(own).base());
    return taken;
  }
  const Entry taken = std::exchange(section.entry, earlier.back());
  earlier.pop_back();
  return taken;
}

PyObject* enter(PyObject* self, PyObject* /*no arguments*/) {
  Section& section = section_of(self);
  if (section.entry.flow != 0 && !or_memory_error([&] {
        rarities_of(section).earlier.push_back(section.entry);
      })) [[unlikely]] {
    return nullptr;
  }
  const PyThreadState* state = PyThreadState_Get();
  detail::ThreadState* thread = detail::RecorderAccess::thread(section.recorder);
  if (task_of(state) != 0 && thread != nullptr) [[unlikely]] {
    announce_task(*thread);
  }
  const detail::Span span = detail::begin_span(thread, section.text, section.layer);
  TaskLink* link = span.frame != 0 ? push_task_link(span.frame) : nullptr;
  section.entry = {.span = span, .link = link, .flow = flow_of(state)};
  return Py_NewRef(self);
}

[[gnu::noinline]] void end_unusually(Section& section) {
  const Entry entry = take_entry(section);
  if (section.rarities != nullptr && section.rarities->slices) {
    detail::end_slice(entry.span, *section.rarities->slices);
  } else {
    detail::end_span(entry.span);
  }
  if (entry.link != nullptr) close_task_link(entry.link);
}

PyObject* leave(PyObject* self, PyObject* const* /*exception*/, Py_ssize_t /*count*/) {
  Section& section = section_of(self);
  if (section.rarities != nullptr || section.entry.link != nullptr) [[unlikely]] {
    end_unusually(section);
  } else {
    detail::end_span(section.entry.span);
    section.entry = {};
  }
  Py_RETURN_NONE;
}

void cancel_entry(Section& section) {
  const Entry entry = take_entry(section);
  detail::cancel_span(entry.span);
  if (entry.link != nullptr) close_task_link(entry.link);
}

PyObject* cancel(PyObject* self, PyObject* /*no arguments*/) {
  cancel_entry(section_of(self));
  Py_RETURN_NONE;
}

// `@section("name")` is `@timed("name")`.
PyObject* decorate(PyObject* self, PyObject* arguments, PyObject* keywords) {
  PyObject* function = nullptr;
  if (keywords != nullptr) return PyErr_Format(PyExc_TypeError, "a section decorates one function");
  if (PyArg_UnpackTuple(arguments, "a section", 1, 1, &function) == 0) return nullptr;
  PyObject* module = PyImport_ImportModule("stepwatch._timed");
  if (module == nullptr) return nullptr;
  const Section& section = section_of(self);
  PyObject* wrapped = PyObject_CallMethod(module, "wrap_like", "OOOi", function,
                                          section.owner != nullptr ? section.owner : Py_None,
                                          section.name, section.layer);
  Py_DECREF(module);
  return wrapped;
}

void destroy(PyObject* self) {
  Section& section = section_of(self);
  while (section.entry.flow != 0) cancel_entry(section);
  delete section.rarities;
  Py_DECREF(section.name);
  Py_XDECREF(section.owner);
  if (spare_count < spare_sections.size()) {
    spare_sections[spare_count++] = &section;
  } else {
    PyObject_Free(self);
  }
  Py_DECREF(section_type);
}

Section* checked(PyObject* object) {
  if (Py_IS_TYPE(object, section_type)) return &section_of(object);
  PyErr_Format(PyExc_TypeError, "expected a section, not %s", Py_TYPE(object)->tp_name);
  return nullptr;
}

}  // namespace

bool init_section(PyObject* module) {
  static std::array<PyMethodDef, 4> methods{{
      {"__enter__", enter, METH_NOARGS, nullptr},
      {"__exit__", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(leave)), METH_FASTCALL,
       nullptr},
      {"cancel", cancel, METH_NOARGS,
       "cancel($self, /)\n--\n\nEnd the section without a sample. Its time stays with its parent."},
      {},
  }};
  static std::array<PyType_Slot, 5> slots{{
      {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
      {Py_tp_call, reinterpret_cast<void*>(decorate)},
      {Py_tp_methods, methods.data()},
      {Py_tp_doc, const_cast<char*>("What `section` returns: a context manager, and a decorator.")},
      {0, nullptr},
  }};
  static PyType_Spec spec{"stepwatch.Section", sizeof(Section), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  section_type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  return section_type != nullptr && PyModule_AddType(module, section_type) == 0;
}

PyObject* make_section(const Call& call) {
  static constexpr std::array kNames{"name", "layer"};
  std::array<PyObject*, kNames.size()> values{};
  std::string_view text;
  int layer = kNoLayer;
  if (!bind(call, {.function = "section", .names = kNames, .required = 1, .positional = 1},
            values) ||
      !read_text(values[0], text) || (values[1] != nullptr && !read_layer(values[1], layer))) {
    return nullptr;
  }
  auto* section = spare_count > 0 ? spare_sections[--spare_count]
                                  : static_cast<Section*>(PyObject_Malloc(sizeof(Section)));
  if (section == nullptr) return PyErr_NoMemory();
  section->name = Py_NewRef(values[0]);
  section->owner = Py_XNewRef(call.owner);
  section->recorder = call.recorder;
  section->text = text;
  section->layer = layer;
  section->entry = {};
  section->rarities = nullptr;
  return PyObject_Init(&section->base, section_type);
}

PyObject* begin_slices(PyObject* /*module*/, PyObject* section) {
  Section* own = checked(section);
  if (own == nullptr || !or_memory_error([&] { rarities_of(*own).slices.emplace(); }))
    return nullptr;
  Py_RETURN_NONE;
}

PyObject* finish_slices(PyObject* /*module*/, PyObject* section) {
  const Section* own = checked(section);
  if (own == nullptr) return nullptr;
  if (own->rarities != nullptr && own->rarities->slices) {
    detail::finish_slices(detail::RecorderAccess::thread(own->recorder), *own->rarities->slices);
  }
  Py_RETURN_NONE;
}

}  // namespace stepwatch::python
