#include <stepwatch/version.h>

#include <stepwatch/error.hpp>

#include "bindings.hpp"

namespace {

// A message can hold a file name that is not UTF-8.
void translate_error(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const stepwatch::Error& error) {
    const std::string_view message = error.what();
    PyObject* text = PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()),
                                          "backslashreplace");
    if (text != nullptr) PyErr_SetObject(static_cast<PyObject*>(error_type), text);
    Py_XDECREF(text);
  }
}

}  // namespace

NB_MODULE(_core, module) {
  using namespace stepwatch::python;

  nb::set_leak_warnings(false);  // daemon threads may hold objects at exit
  PyObject* error_type = PyErr_NewExceptionWithDoc(
      "stepwatch.Error", "A folder, file or device cannot be used.", PyExc_OSError, nullptr);
  if (error_type == nullptr) throw nb::python_error();
  module.attr("Error") = nb::handle(error_type);
  nb::register_exception_translator(translate_error, error_type);
  module.attr("__version__") = STEPWATCH_VERSION;

  bind_snapshot(module);
  bind_findings(module);
  bind_history(module);
  bind_operators(module);
  bind_run(module);
  bind_run_comparison(module);
  bind_torch_trace(module);
  bind_recorder(module);
  bind_embedding(module);
  bind_stacks(module);
  bind_stream(module);
  bind_timers(module);
  bind_bench(module);
  bind_model(module);
  bind_peaks(module);
  bind_throughput(module);
  bind_profile(module);
  bind_profiler(module);
  bind_request(module);
  bind_stages(module);
  bind_facts(module);
  bind_collectives(module);
  bind_hooks(module);
  bind_loop(module);
  bind_work(module);
  bind_method_watch(module);
  bind_operator_counter(module);
  bind_operator_profiling(module);
  bind_exports(module);
}
