// Streams, and back ends written in Python.

#include <bit>
#include <stepwatch/stream.hpp>

#include "base/waiting.hpp"
#include "bindings.hpp"
#include "interpreter.hpp"

namespace stepwatch::python {
namespace {

// An event is an owned reference to whatever the back end's `record` returned.
class PythonEvents : public EventBackend {
 public:
  explicit PythonEvents(const nb::object& backend)
      : label_(nb::cast<std::string>(nb::str(backend.attr("label")))),
        backend_(backend.inc_ref()) {}
  ~PythonEvents() override { release_reference(backend_.ptr()); }

  [[nodiscard]] std::string label() const override { return label_; }

  Event record(Event spare) override {
    return call_python([&]() -> Event {
      nb::object event = backend_.attr("record")(spare != nullptr ? object_of(spare) : nb::none());
      if (event.is_none()) return nullptr;
      if (spare != nullptr) object_of(spare).dec_ref();
      return event.release().ptr();
    });
  }
  bool is_done(Event event) override {
    return call_python(
        [&] { return static_cast<bool>(nb::bool_(backend_.attr("is_done")(object_of(event)))); });
  }
  bool wait(Event event) override {
    return call_python([&] { return !backend_.attr("wait")(object_of(event)).is(Py_False); });
  }
  Seconds elapsed(Event start, Event end) override {
    return call_python([&] {
      return Seconds(static_cast<double>(
          nb::float_(backend_.attr("elapsed_s")(object_of(start), object_of(end)))));
    });
  }
  void destroy(Event event) noexcept override { release_reference(object_of(event).ptr()); }
  bool evict_cache() override {
    return call_python(
        [&] { return static_cast<bool>(nb::bool_(backend_.attr("evict_cache")())); });
  }

 private:
  static nb::handle object_of(Event event) { return static_cast<PyObject*>(event); }

  std::string label_;
  nb::handle backend_;
};

}  // namespace

void bind_stream(nb::module_& module) {
  detail::set_wait_wrapper(without_gil);
  nb::class_<Stream>(module, "Stream", nb::is_weak_referenceable())
      .def("peak_memory",
           [](const Stream& self) -> std::optional<std::pair<std::uint64_t, std::string>> {
             const auto peak = peak_memory(self);
             return peak ? std::optional(std::pair(peak->bytes, peak->source)) : std::nullopt;
           })
      .def("reset_peak_memory", &reset_peak_memory);
  module.def(
      "host_stream",
      [](const std::optional<ManualClock>& clock) {
        return clock ? host_stream(*clock) : host_stream();
      },
      "clock"_a = nb::none());
  module.def(
      "cuda_stream",
      [](std::uintptr_t handle, std::optional<int> device) {
        return cuda_stream(std::bit_cast<void*>(handle), device);
      },
      "handle"_a, "device"_a = nb::none());
  module.def(
      "opencl_queue",
      [](std::uintptr_t handle) { return opencl_queue(std::bit_cast<void*>(handle)); }, "handle"_a);
  module.def(
      "python_stream",
      [](const nb::object& backend) { return Stream(std::make_shared<PythonEvents>(backend)); },
      "backend"_a);
}

}  // namespace stepwatch::python
