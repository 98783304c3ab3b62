
#include <stepwatch/peaks.hpp>

#include "bindings.hpp"
#include "peaks/peak_lookup.hpp"
#include "runtime/embedding.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::python {

void bind_peaks(nb::module_& module) {
  nb::class_<Peak>(module, "Peak", nb::sig("@typing.final\nclass Peak()"),
                   "The most that one device can do, and how that is known.")
      .def_ro("device", &Peak::device)
      .def_ro("dtype", &Peak::dtype)
      .def_ro("flops", &Peak::flops, "Dense FLOP/s, or None.")
      .def_ro("bandwidth", &Peak::bandwidth, "Bytes a second, or None.")
      .def_ro("flops_source", &Peak::flops_source)
      .def_ro("bandwidth_source", &Peak::bandwidth_source)
      .def_ro("hint", &Peak::hint, "Why a figure is absent, and how to supply one.")
      .def(
          "__eq__", [](const Peak& self, const Peak& other) { return self == other; },
          nb::is_operator(), nb::sig("def __eq__(self, other: object, /) -> bool"))
      .def("__hash__", [](const Peak& self) { return nb::hash(nb::cast(self.device)); })
      .def("__repr__", &detail::describe_peak);

  module.def("find_peak", &find_peak, "device"_a, "dtype"_a);
  module.def("known_peak", &detail::known_peak, "device"_a, "dtype"_a);
  module.def("peak_tflops", &peak_tflops, "device"_a, "dtype"_a);
  module.def("local_device", &local_device);
  module.def("canonical_dtype", &detail::canonical_dtype, "spelling"_a);
  module.def("amd_gpu_name", &detail::amd_gpu_name, "driver_name"_a, "compute_units"_a);
  module.def(
      "measure_cpu",
      [](Seconds budget, bool remember) {
        return measure_peak({.budget = budget, .remember = remember});
      },
      "budget_s"_a, "remember"_a, nb::call_guard<nb::gil_scoped_release>());
  module.def("accept_measurement", &detail::accept_measurement, "device"_a, "dtype"_a,
             "flops"_a.none(), "bandwidth"_a.none(), "remember"_a);
}

}  // namespace stepwatch::python
