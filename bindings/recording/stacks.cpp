// Turns the sampling of stacks on and off.
#include <nanobind/stl/tuple.h>

#include "bindings.hpp"
#include "runtime/embedding.hpp"
#include "runtime/stacks/sampled_threads.hpp"
#include "runtime/stacks/stack_support.hpp"
#include "runtime/stacks/worker_sampler.hpp"
#include "stacks/python_layout.hpp"

namespace stepwatch::python {
namespace {

// The last, so that a forked worker need not import anything. It is never destroyed.
std::optional<detail::PythonInterpreter>& known_interpreter() {
  static auto* const known = new std::optional<detail::PythonInterpreter>;
  return *known;
}

using SavedLine = std::tuple<std::string, std::string, int>;
// Its id, name, role, activity, section and stack, the outermost line first.
using SavedThread = std::tuple<std::uint32_t, std::string, int, int, Path, std::vector<SavedLine>>;
// Its time, weight, step and threads.
using SavedSample = std::tuple<std::uint64_t, std::uint64_t, std::optional<std::uint64_t>,
                               std::vector<SavedThread>>;

std::vector<SavedSample> saved_samples(const FileName& path) {
  auto [stacks, paths] = detail::saved_stacks(path);
  std::vector<SavedSample> samples;
  for (const detail::StackSample& sample : stacks.samples) {
    std::vector<SavedThread> threads;
    for (const detail::ThreadStack& thread : sample.threads) {
      std::vector<SavedLine> lines;
      for (const detail::CodeLine* code : stacks.table.lines_of(thread.stack))
        lines.emplace_back(code->function, code->file, code->line);
      threads.emplace_back(thread.thread, stacks.thread_names[thread.thread],
                           static_cast<int>(thread.role), static_cast<int>(thread.activity),
                           paths[thread.section], std::move(lines));
    }
    samples.emplace_back(sample.now_ns, sample.weight_ns, sample.step, std::move(threads));
  }
  return samples;
}

}  // namespace

void bind_stacks(nb::module_& module) {
  module.def("sample_stacks", [](detail::RecorderBase& recorder, bool on, bool is_default) {
    if (!on || !detail::stacks_setting().value_or(true))
      return detail::sample_stacks(recorder, {}, false, is_default);
    return detail::sample_stacks(recorder, known_interpreter().emplace(describe_interpreter()),
                                 true, is_default);
  });
  module.def("saved_samples", &saved_samples);
  module.def("name_thread", &detail::name_thread);
  module.def("stacks_setting", &detail::stacks_setting);
  module.def("any_recorder_samples_stacks", &detail::any_recorder_samples_stacks);
  module.def("stop_all_samplers", &detail::stop_all_samplers);
  module.def("worker_slots_id", &detail::worker_slots_id);
  module.def("sample_as_worker", [](int slots_id, std::uint32_t number) {
    auto& known = known_interpreter();
    detail::sample_as_worker(known ? *known : known.emplace(describe_interpreter()), slots_id,
                             number);
  });
  module.def("describe_stacks", []() -> std::string {
    if (!detail::stacks_setting().value_or(true)) return "off: STEPWATCH_STACKS turns them off";
    return detail::describe_stack_support(describe_interpreter());
  });
}

}  // namespace stepwatch::python
