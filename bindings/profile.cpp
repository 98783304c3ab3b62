// A profiler's report, and the thresholds of its checks.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <stepwatch/format.hpp>
#include <stepwatch/profile.hpp>

#include "base/units.hpp"
#include "bindings.hpp"
#include "data/require.hpp"

namespace stepwatch::python {
namespace {

using nb::literals::operator""_a;

void bind_thresholds(nb::module_& module) {
  const Thresholds usual;
  nb::class_<Thresholds> thresholds(
      module, "Thresholds", "Where the checks fire. A value exactly on a threshold passes.");
  thresholds.def(
      "__init__",
      [](Thresholds* self, double min_coverage, double max_coverage, double min_head_to_norm,
         double min_matmul_share, double max_overhead) {
        const Thresholds given{min_coverage, max_coverage, min_head_to_norm, min_matmul_share,
                               max_overhead};
        detail::check_thresholds(given);
        new (self) Thresholds(given);
      },
      nb::kw_only(), "min_coverage"_a = usual.min_coverage, "max_coverage"_a = usual.max_coverage,
      "min_head_to_norm"_a = usual.min_head_to_norm, "min_matmul_share"_a = usual.min_matmul_share,
      "max_overhead"_a = usual.max_overhead);
  for (const detail::ThresholdField& field : detail::kThresholdFields)
    thresholds.def_ro(field.name, field.member);
}

void bind_operations(nb::module_& module) {
  nb::class_<Operation, CallStats>(module, "Operation", "One name, wherever it was called.")
      .def_ro("name", &Operation::name)
      .def_prop_ro("role", [](const Operation& self) { return to_string(self.role); })
      .def_prop_ro("own_s", seconds_member(&Operation::own))
      .def("__repr__", [](const Operation& self) {
        return "<" + self.name + ": " + detail::counted(self.count(), "call") + ", " +
               detail::format_time(self.own) + ">";
      });

  nb::class_<OperationTable>(module, "OperationTable")
      .def_ro("operations", &OperationTable::operations)
      .def_prop_ro("covered_s", [](const OperationTable& self) { return self.covered().count(); })
      .def("hottest", &OperationTable::hottest,
           "The operation with the most time of its own, or None.")
      .def("sorted_by_time", &OperationTable::sorted_by_time,
           "The operations by their own time, longest first.");

  nb::class_<Phase, OperationTable>(module, "Phase", "Prefill, decode, or other forward passes.")
      .def_ro("rates", &Phase::rates)
      .def_ro("sampled", &Phase::sampled)
      .def_ro("unsampled", &Phase::unsampled);
}

}  // namespace

nb::dict outcomes_of(const Verdicts& verdicts) {
  nb::dict outcomes;
  for (const auto& [kind, outcome] : verdicts.checks) outcomes[nb::cast(kind)] = to_string(outcome);
  return outcomes;
}

void bind_profile(nb::module_& module) {
  bind_thresholds(module);
  bind_operations(module);

  nb::class_<Profile, OperationTable>(module, "Profile", "Time by operation and layer.")
      .def_ro("is_real_data", &Profile::is_real_data)
      .def_prop_ro("total_s", [](const Profile& self) { return in_seconds(self.total); })
      .def_prop_ro("total_source", [](const Profile& self) { return to_string(self.total_source); })
      .def_ro("tokens", &Profile::tokens)
      .def_prop_ro("tokens_per_s", &Profile::tokens_per_s)
      .def_ro("num_layers", &Profile::num_layers)
      .def_ro("prefill", &Profile::prefill)
      .def_ro("decode", &Profile::decode)
      .def_ro("forward", &Profile::forward)
      .def_ro("basis", &Profile::basis)
      .def_ro("overhead", &Profile::overhead)
      .def_ro("dropped", &Profile::dropped)
      .def_ro("thresholds", &Profile::thresholds)
      .def(
          "as_dict", [](const Profile& self) { return as_dict(self); },
          "Flat metrics, ready for W&B or TensorBoard.")
      .def("percentage_breakdown", &Profile::percentage_breakdown,
           "Each operation's own time, in percent of the total.");

  const TableStyle usual;
  nb::class_<ProfileReport, Profile>(module, "ProfileReport", "A profile, and the checks on it.")
      .def_prop_ro(
          "violations", [](const ProfileReport& self) { return self.violations; },
          nb::rv_policy::move)
      .def_prop_ro("checks", [](const ProfileReport& self) { return outcomes_of(self); })
      .def("to_json", [](const ProfileReport& self) { return to_json(self); })
      .def(
          "format_report",
          [](const ProfileReport& self, unsigned width, bool color, bool unicode) {
            return format_report(self, {.width = width, .color = color, .unicode = unicode});
          },
          nb::kw_only(), "width"_a = usual.width, "color"_a = usual.color,
          "unicode"_a = usual.unicode)
      .def("__repr__", [](const ProfileReport& self) { return format_report(self); });
}

}  // namespace stepwatch::python
