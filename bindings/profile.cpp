// A profiler's report, and the thresholds of its checks.

#include <stepwatch/profile.hpp>

#include "base/units.hpp"
#include "bindings.hpp"
#include "data/require.hpp"

namespace stepwatch::python {
namespace {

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
      .def_ro("role", &Operation::role)
      .def_ro("own_s", &Operation::own)
      .def("__repr__", [](const Operation& self) {
        return "<" + self.name + ": " + detail::counted(self.count(), "call") + ", " +
               detail::format_time(self.own) + ">";
      });

  nb::class_<OperationTable>(module, "OperationTable")
      .def_ro("operations", &OperationTable::operations)
      .def_prop_ro("covered_s", &OperationTable::covered)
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

void bind_profile(nb::module_& module) {
  bind_thresholds(module);
  bind_operations(module);

  nb::class_<Profile, OperationTable>(module, "Profile", "Time by operation and layer.")
      .def_ro("is_real_data", &Profile::is_real_data)
      .def_ro("total_s", &Profile::total)
      .def_ro("total_source", &Profile::total_source)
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

  bind_report<ProfileReport, Profile>(module, "ProfileReport", "A profile, and the checks on it.")
      .def_ro("violations", &ProfileReport::violations, nb::rv_policy::copy)
      .def_ro("checks", &ProfileReport::checks);
}

}  // namespace stepwatch::python
