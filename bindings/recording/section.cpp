#include "section.hpp"

#include <memory>
#include <optional>
#include <stepwatch/device_section.hpp>
#include <utility>
#include <vector>

#include "interpreter.hpp"
#include "task_context.hpp"

namespace stepwatch::python {
namespace {

// One `with` that has not ended.
struct Entry {
  detail::Span span;
  TaskLink* link = nullptr;
  detail::OpenDevicePart* on_device = nullptr;  // owned
  std::uintptr_t caller = 0;  // the task or thread that began it; 0 when there is no entry
};

// What few sections have. Those without it take the fast path.
struct Extras {
  std::vector<Entry> earlier;  // when one object is entered again before it has ended
  std::optional<detail::Slices> slices;
  nb::object device;
  std::optional<Cost> cost;
};

struct Section {
  PyObject base;
  PyObject* name;
  PyObject* owner;
  detail::RecorderBase* recorder;
  std::string_view text;
  int layer;
  Entry entry;
  Extras* extras;
};

PyTypeObject* section_type = nullptr;
nb::handle resolve_stream;

// Freed objects, kept for the next call. The GIL guards them.
std::array<Section*, 32> spare_sections;
std::size_t spare_count = 0;

Section& section_of(PyObject* object) { return *reinterpret_cast<Section*>(object); }

std::uintptr_t caller_of(const PyThreadState* state) {
  const std::uintptr_t task = task_of(state);
  return task != 0 ? task : reinterpret_cast<std::uintptr_t>(state);
}

Extras& extras_of(Section& section) {
  if (section.extras == nullptr) section.extras = new Extras;
  return *section.extras;
}

nb::object python_function(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

// The calling task's or thread's latest entry; failing that, the latest of all.
Entry& own_entry(Section& section) {
  const std::uintptr_t caller = caller_of(PyThreadState_Get());
  if (section.extras == nullptr || section.entry.caller == caller) return section.entry;
  for (std::size_t at = section.extras->earlier.size(); at > 0; --at) {
    if (section.extras->earlier[at - 1].caller == caller) return section.extras->earlier[at - 1];
  }
  return section.entry;
}

Entry take_entry(Section& section) {
  Entry& own = own_entry(section);
  const Entry taken = std::exchange(own, {});
  if (section.extras == nullptr || section.extras->earlier.empty()) return taken;
  std::vector<Entry>& earlier = section.extras->earlier;
  if (&own == &section.entry) own = std::exchange(earlier.back(), {});
  std::erase_if(earlier, [](const Entry& entry) { return entry.caller == 0; });
  return taken;
}

STEPWATCH_ALWAYS_INLINE Entry begin_entry(const Section& section, detail::ThreadState* thread) {
  const PyThreadState* state = PyThreadState_Get();
  if (task_of(state) != 0 && thread != nullptr) [[unlikely]] {
    announce_task(*thread);
  }
  const detail::Span span = detail::begin_span(thread, section.text, section.layer);
  if (span.node != nullptr) span.node->from_python.store(true, std::memory_order_relaxed);
  return {.span = span,
          .link = span.frame != 0 ? push_task_link(span.frame) : nullptr,
          .caller = caller_of(state)};
}

// Finding the stream and recording on it run Python, during which other threads may use `section`.
[[gnu::noinline]] bool enter_slowly(Section& section) {
  return or_python_error([&] {
    Extras& extras = extras_of(section);
    std::optional<Stream> stream;
    std::unique_ptr<detail::OpenDevicePart> block;
    if (extras.device && detail::RecorderAccess::thread(section.recorder) != nullptr) {
      // Not a guarded static: the import can hand the GIL to a thread that would then wait for it.
      if (!resolve_stream)
        resolve_stream = python_function("stepwatch._streams", "resolve").release();
      stream = nb::cast<Stream>(resolve_stream(extras.device));
      block = std::make_unique<detail::OpenDevicePart>();
    }
    Entry entry = begin_entry(section, detail::RecorderAccess::thread(section.recorder));
    if (stream)
      *block =
          detail::begin_device_part(entry.span, *stream, extras.cost ? &*extras.cost : nullptr);
    entry.on_device = block.release();
    if (section.entry.caller != 0) extras.earlier.push_back(section.entry);
    section.entry = entry;
  });
}

PyObject* enter(PyObject* self, PyObject* /*no arguments*/) {
  Section& section = section_of(self);
  if (section.extras != nullptr || section.entry.caller != 0) [[unlikely]] {
    return enter_slowly(section) ? Py_NewRef(self) : nullptr;
  }
  section.entry = begin_entry(section, detail::RecorderAccess::thread(section.recorder));
  return Py_NewRef(self);
}

[[gnu::noinline]] void leave_slowly(Section& section) {
  const Entry entry = take_entry(section);
  if (const std::unique_ptr<detail::OpenDevicePart> block{entry.on_device})
    detail::end_device_part(*block);
  if (section.extras != nullptr && section.extras->slices) {
    detail::end_slice(entry.span, *section.extras->slices);
  } else if (section.extras != nullptr && section.extras->cost && !section.extras->device) {
    detail::end_metered_span(entry.span, *section.extras->cost);
  } else {
    detail::end_span(entry.span);
  }
  if (entry.link != nullptr) close_task_link(entry.link);
}

PyObject* leave(PyObject* self, PyObject* const* /*exception*/, Py_ssize_t /*count*/) {
  Section& section = section_of(self);
  if (section.extras != nullptr || section.entry.link != nullptr) [[unlikely]] {
    leave_slowly(section);
  } else {
    detail::end_span(section.entry.span);
    section.entry = {};
  }
  Py_RETURN_NONE;
}

void cancel_entry(const Entry& entry) {
  if (const std::unique_ptr<detail::OpenDevicePart> block{entry.on_device})
    detail::cancel_device_part(*block);
  detail::cancel_span(entry.span);
  if (entry.link != nullptr) close_task_link(entry.link);
}

PyObject* cancel(PyObject* self, PyObject* /*no arguments*/) {
  // An empty entry stays for the `with` to end, which would otherwise take another's.
  Entry& own = own_entry(section_of(self));
  cancel_entry(std::exchange(own, {.span = {}, .caller = own.caller}));
  Py_RETURN_NONE;
}

// `@section("name")` is `@timed("name")`.
PyObject* decorate(PyObject* self, PyObject* arguments, PyObject* keywords) {
  PyObject* function = nullptr;
  if (keywords != nullptr) return PyErr_Format(PyExc_TypeError, "a section decorates one function");
  if (PyArg_UnpackTuple(arguments, "a section", 1, 1, &function) == 0) return nullptr;
  const Section& section = section_of(self);
  nb::object wrapped;
  or_python_error([&] {
    nb::dict options;
    if (section.layer != kNoLayer) options["layer"] = section.layer;
    if (const Extras* extras = section.extras) {
      if (extras->device) options["device"] = extras->device;
      const Cost cost = extras->cost.value_or(Cost());
      if (cost.flops) options["flops"] = *cost.flops;
      if (cost.bytes) options["bytes"] = *cost.bytes;
    }
    wrapped = python_function("stepwatch._timed", "wrap")(
        nb::handle(function), nb::handle(section.owner != nullptr ? section.owner : Py_None),
        nb::handle(section.name), options);
  });
  return wrapped.release().ptr();
}

// A copy of a model records where the model does.
PyObject* share(PyObject* self, PyObject* /*memo*/) { return Py_NewRef(self); }

void destroy(PyObject* self) {
  Section& section = section_of(self);
  while (section.entry.caller != 0) cancel_entry(take_entry(section));
  delete section.extras;
  Py_DECREF(section.name);
  Py_XDECREF(section.owner);
  if (spare_count < spare_sections.size()) {
    spare_sections[spare_count++] = &section;
  } else {
    PyObject_Free(self);
  }
  Py_DECREF(section_type);
}

[[gnu::noinline]] bool set_extras(Section& section, PyObject* device, PyObject* flops,
                                  PyObject* bytes) {
  Cost cost;
  return read_amount(flops, "flops", cost.flops) && read_amount(bytes, "bytes", cost.bytes) &&
         or_python_error([&] {
           if (device != nullptr && device != Py_None)
             extras_of(section).device = nb::borrow(device);
           if (cost.flops || cost.bytes) extras_of(section).cost = cost;
         });
}

Section* checked(PyObject* object) {
  if (Py_IS_TYPE(object, section_type)) return &section_of(object);
  PyErr_Format(PyExc_TypeError, "expected a section, not %s", Py_TYPE(object)->tp_name);
  return nullptr;
}

}  // namespace

bool init_section(PyObject* module) {
  static std::array<PyMethodDef, 5> methods{{
      {"__enter__", enter, METH_NOARGS, nullptr},
      {"__exit__", as_cfunction(leave), METH_FASTCALL, nullptr},
      {"__deepcopy__", share, METH_O, nullptr},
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
  static constexpr std::array kNames{"name", "layer", "device", "flops", "bytes"};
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
  section->extras = nullptr;
  PyObject* made = PyObject_Init(&section->base, section_type);
  if (call.keywords != nullptr &&
      (values[2] != nullptr || values[3] != nullptr || values[4] != nullptr) &&
      !set_extras(*section, values[2], values[3], values[4])) [[unlikely]] {
    Py_CLEAR(made);
  }
  return made;
}

PyObject* begin_slices(PyObject* /*module*/, PyObject* section) {
  Section* own = checked(section);
  if (own == nullptr || !or_python_error([&] { extras_of(*own).slices.emplace(); })) return nullptr;
  Py_RETURN_NONE;
}

PyObject* finish_slices(PyObject* /*module*/, PyObject* section) {
  const Section* own = checked(section);
  if (own == nullptr) return nullptr;
  if (own->extras != nullptr && own->extras->slices) {
    detail::finish_slices(detail::RecorderAccess::thread(own->recorder), *own->extras->slices);
  }
  Py_RETURN_NONE;
}

}  // namespace stepwatch::python
