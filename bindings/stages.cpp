// What the framework adapters record with.
#include "runtime/stages.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "runtime/embedding.hpp"

namespace stepwatch::python {
namespace {

using detail::Stages;
using nb::literals::operator""_a;
using Amount = std::optional<double>;

void add_found_work(Stages& self, std::string_view kind, const std::vector<std::int64_t>& lengths,
                    Amount tokens, Amount padded_tokens, Amount samples, Amount flops) {
  const Pass inference = kind == "prefill" ? Pass::prefill : Pass::decode;
  self.work(kind == "training" ? Pass::training : inference, lengths,
            {.tokens = tokens, .padded_tokens = padded_tokens, .samples = samples, .flops = flops});
}

}  // namespace

void bind_stages(nb::module_& module) {
  nb::class_<Stages>(module, "Stages")
      .def(nb::init<detail::RecorderBase*>(), "recorder"_a.none(), nb::keep_alive<1, 2>())
      .def("begin", &Stages::begin, "name"_a, "stream"_a.none(), "then"_a)
      .def("hand_over", &Stages::hand_over, "stream"_a.none())
      .def("end", &Stages::end)
      .def("cancel", &Stages::cancel)
      .def("depth", &Stages::depth)
      .def("pause", &Stages::pause)
      .def("settle", &Stages::settle)
      .def("claim", &Stages::claim)
      .def("hold_step", &Stages::hold_step)
      .def("commit_step", &Stages::commit_step)
      .def("skip_time", &Stages::skip_time)
      .def("work", add_found_work, "kind"_a, "lengths"_a, "tokens"_a.none(),
           "padded_tokens"_a.none(), "samples"_a.none(), "flops"_a.none());
  module.def("launcher_rank", &detail::launcher_rank);
  module.def("file_in_run", [](const std::filesystem::path& path, const std::string& run_id) {
    const std::string bytes = detail::file_in_run(path, run_id);
    return nb::bytes(bytes.data(), bytes.size());
  });
  module.def("set_rank", &detail::set_rank);
}

}  // namespace stepwatch::python
