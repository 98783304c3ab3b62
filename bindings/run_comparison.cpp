// The comparison of two saved runs.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <stepwatch/run.hpp>
#include <stepwatch/run_comparison.hpp>

#include "bindings.hpp"
#include "export/comparison/comparison_page.hpp"

namespace stepwatch::python {
namespace {

using nb::literals::operator""_a;

auto optional_seconds(std::optional<Seconds> TimeChange::* member) {
  return [member](const TimeChange& self) { return in_seconds(self.*member); };
}

void bind_parts(nb::module_& module) {
  nb::class_<TimeChange>(module, "TimeChange", "A mean time in two runs.")
      .def_prop_ro("baseline_s", optional_seconds(&TimeChange::baseline))
      .def_prop_ro("candidate_s", optional_seconds(&TimeChange::candidate))
      .def_prop_ro("margin_s", optional_seconds(&TimeChange::margin))
      .def_prop_ro("difference_s", [](const TimeChange& self) { return self.difference().count(); })
      .def_ro("ratio", &TimeChange::ratio)
      .def_prop_ro("interval", [](const TimeChange& self) {
        return self.interval ? std::optional(std::pair(self.interval->low, self.interval->high))
                             : std::nullopt;
      });

  nb::class_<SectionChange>(module, "SectionChange", "A section's time in a step, in two runs.")
      .def_prop_ro("path", [](const SectionChange& self) { return as_tuple(self.path); })
      .def_ro("host", &SectionChange::host)
      .def_ro("device", &SectionChange::device)
      .def_ro("aside", &SectionChange::aside);

  nb::class_<ComparedRun>(module, "ComparedRun", "What was compared of one run.")
      .def_ro("id", &ComparedRun::id)
      .def_ro("steps", &ComparedRun::steps)
      .def_ro("warmup_steps", &ComparedRun::warmup_steps)
      .def_ro("world_size", &ComparedRun::world_size)
      .def_ro("device", &ComparedRun::device)
      .def_ro("mfu", &ComparedRun::mfu)
      .def_ro("basis", &ComparedRun::basis);
}

RunComparison compare_saved_runs(const Run& baseline, const Run& candidate,
                                 std::optional<double> fail_above_percent,
                                 std::optional<std::int64_t> warmup) {
  if (warmup.value_or(0) < 0) throw nb::value_error("warmup must be 0 or more");
  const nb::gil_scoped_release unlocked;
  return compare_runs(baseline, candidate,
                      {.fail_above_percent = fail_above_percent, .warmup = warmup});
}

}  // namespace

void bind_run_comparison(nb::module_& module) {
  bind_parts(module);
  const TableStyle usual;
  nb::class_<RunComparison>(module, "RunComparison", "What changed between two saved runs.")
      .def_ro("baseline", &RunComparison::baseline)
      .def_ro("candidate", &RunComparison::candidate)
      .def_ro("per_step", &RunComparison::per_step)
      .def_ro("per_token", &RunComparison::per_token)
      .def_ro("per_sample", &RunComparison::per_sample)
      .def_prop_ro("per_unit", &RunComparison::per_unit)
      .def_prop_ro("unit", &RunComparison::unit)
      .def_prop_ro("verdict", [](const RunComparison& self) { return to_string(self.verdict); })
      .def_ro("fail_above_percent", &RunComparison::fail_above_percent)
      .def_prop_ro("gate",
                   [](const RunComparison& self) {
                     return self.gate ? std::optional(to_string(*self.gate)) : std::nullopt;
                   })
      .def_ro("sections", &RunComparison::sections)
      .def_ro("unattributed", &RunComparison::unattributed)
      .def_ro("overlap", &RunComparison::overlap)
      .def_ro("cause", &RunComparison::cause)
      .def_ro("findings", &RunComparison::findings)
      .def_ro("incomparable", &RunComparison::incomparable)
      .def("to_json", [](const RunComparison& self) { return to_json(self); })
      .def("to_markdown", &to_markdown)
      .def("_gate_sentence", &detail::gate_sentence)
      .def(
          "format_report",
          [](const RunComparison& self, unsigned width, bool color, bool unicode) {
            return format_report(self, {.width = width, .color = color, .unicode = unicode});
          },
          nb::kw_only(), "width"_a = usual.width, "color"_a = usual.color,
          "unicode"_a = usual.unicode)
      .def("__repr__", [](const RunComparison& self) { return format_report(self); });

  module.def("compare_runs", &compare_saved_runs, "baseline"_a, "candidate"_a, nb::kw_only(),
             "fail_above_percent"_a = nb::none(), "warmup"_a = nb::none(),
             "Say what changed between two runs from `read_run`, and if it is more than noise.");
}

}  // namespace stepwatch::python
