// The parts of the extension module, and the conversions they share.
#pragma once

#include <stepwatch/format.hpp>
#include <stepwatch/recorder.hpp>

#include "casters.hpp"

namespace stepwatch::python {

// NOLINTNEXTLINE(misc-unused-using-decls): for the files that include this one
using nb::literals::operator""_a;
using Amount = std::optional<double>;
using PathTuple = Tuple<nb::str, nb::ellipsis>;
using FindingListener = Declared<"collections.abc.Callable[[Finding], object]">;

void bind_recorder(nb::module_& module);
// Adds the recording calls as functions of the module, and as methods of the recorder's type.
void bind_recording(nb::module_& module, nb::handle recorder_type);
void bind_embedding(nb::module_& module);
void bind_stacks(nb::module_& module);
void bind_snapshot(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_timers(nb::module_& module);
void bind_bench(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_run(nb::module_& module);
void bind_run_comparison(nb::module_& module);
void bind_torch_trace(nb::module_& module);
void bind_model(nb::module_& module);
void bind_peaks(nb::module_& module);
void bind_throughput(nb::module_& module);
void bind_profile(nb::module_& module);
void bind_profiler(nb::module_& module);
void bind_request(nb::module_& module);
void bind_stages(nb::module_& module);
void bind_facts(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_hooks(nb::module_& module);
void bind_loop(nb::module_& module);
void bind_work(nb::module_& module);
void bind_method_watch(nb::module_& module);
void bind_operator_counter(nb::module_& module);
void bind_operator_profiling(nb::module_& module);
void bind_findings(nb::module_& module);
void bind_history(nb::module_& module);
void bind_exports(nb::module_& module);

// `listener` is a callable, or None.
void set_finding_listener(detail::RecorderBase& recorder, const FindingListener& listener);

inline PathTuple as_tuple(const Path& path) {
  nb::list names;
  for (const std::string& name : path) names.append(nb::str(name.data(), name.size()));
  return nb::tuple(names);
}

inline std::optional<std::string> if_not_empty(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

inline nb::bytes as_bytes(std::string_view text) { return nb::bytes(text.data(), text.size()); }

// What every report has: `to_json`, `format_report`, and the same text as its repr.
template <class Report, class... Bases>
nb::class_<Report, Bases...> bind_report(nb::module_& module, const char* name, const char* doc) {
  const TableStyle usual;
  auto bound = nb::class_<Report, Bases...>(module, name, doc)
                   .def("to_json", [](const Report& self) { return to_json(self); })
                   .def("__repr__", [](const Report& self) { return format_report(self); });
  // Only a run's leaves anything out.
  if constexpr (std::is_same_v<Report, Run>) {
    return bound.def(
        "format_report",
        [](const Report& self, unsigned width, bool color, bool unicode, bool all) {
          return format_report(self,
                               {.width = width, .color = color, .unicode = unicode, .all = all});
        },
        nb::kw_only(), "width"_a = usual.width, "color"_a = usual.color,
        "unicode"_a = usual.unicode, "all"_a = usual.all);
  } else {
    return bound.def(
        "format_report",
        [](const Report& self, unsigned width, bool color, bool unicode) {
          return format_report(self, {.width = width, .color = color, .unicode = unicode});
        },
        nb::kw_only(), "width"_a = usual.width, "color"_a = usual.color,
        "unicode"_a = usual.unicode);
  }
}

}  // namespace stepwatch::python
