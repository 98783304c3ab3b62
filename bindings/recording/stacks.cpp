// Turns the sampling of stacks on and off.
#include "bindings.hpp"
#include "runtime/embedding.hpp"
#include "runtime/stacks/stack_support.hpp"
#include "runtime/stacks/worker_sampler.hpp"
#include "stacks/python_layout.hpp"

namespace stepwatch::python {

void bind_stacks(nb::module_& module) {
  module.def("sample_stacks", [](detail::RecorderBase& recorder, bool on, bool is_default) {
    const bool reads = on && detail::stacks_setting().value_or(true);
    return detail::sample_stacks(
        recorder, reads ? describe_interpreter() : detail::PythonInterpreter(), reads, is_default);
  });
  module.def("stacks_setting", &detail::stacks_setting);
  module.def("any_recorder_samples_stacks", &detail::any_recorder_samples_stacks);
  module.def("stop_all_samplers", &detail::stop_all_samplers);
  module.def("worker_slots_id", &detail::worker_slots_id);
  module.def("sample_as_worker", [](int slots_id, std::uint32_t number) {
    detail::sample_as_worker(describe_interpreter(), slots_id, number);
  });
  module.def("describe_stacks", []() -> std::string {
    if (!detail::stacks_setting().value_or(true)) return "off: STEPWATCH_STACKS turns them off";
    return detail::describe_stack_support(describe_interpreter());
  });
}

}  // namespace stepwatch::python
