// The parts of the extension module, and the conversions they share.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <stepwatch/seconds.hpp>
#include <stepwatch/timing.hpp>

namespace stepwatch {
struct Settings;
struct Verdicts;
namespace detail {
class RecorderBase;
}
}  // namespace stepwatch

namespace stepwatch::python {

namespace nb = nanobind;

// Adds the recording calls, as functions of the module and as methods of the recorder's type.
void bind_recording(nb::module_& module, nb::handle recorder_type);
void bind_recorder(nb::module_& module);
void bind_embedding(nb::module_& module);
void bind_snapshot(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_timers(nb::module_& module);
void bind_bench(nb::module_& module);
void bind_run(nb::module_& module);
void bind_run_comparison(nb::module_& module);
void bind_live_view(nb::module_& module);
void bind_model(nb::module_& module);
void bind_peaks(nb::module_& module);
void bind_throughput(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_request(nb::module_& module);
void bind_stages(nb::module_& module);
void bind_method_watch(nb::module_& module);
void bind_findings(nb::module_& module);
void bind_history(nb::module_& module);
void bind_exports(nb::module_& module);

// `listener` is a callable, or None.
void set_finding_listener(detail::RecorderBase& recorder, nb::handle listener);

// Each check's kind, and how it came out.
nb::dict outcomes_of(const Verdicts& verdicts);

// A setting that is missing or None is to stay.
Settings read_settings(const nb::dict& given);

inline std::optional<double> in_seconds(std::optional<Seconds> time) {
  return time ? std::optional(time->count()) : std::nullopt;
}

inline nb::tuple as_tuple(const Path& path) {
  nb::list names;
  for (const std::string& name : path) names.append(nb::str(name.data(), name.size()));
  return nb::tuple(names);
}

// For a `Seconds` member, as a property that gives a float.
template <class Owner>
auto seconds_member(Seconds Owner::* member) {
  return [member](const Owner& owner) { return (owner.*member).count(); };
}

}  // namespace stepwatch::python
