// Saved runs, and findings.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <stepwatch/finding.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/run.hpp>

#include "bindings.hpp"

namespace stepwatch::python {

using nb::literals::operator""_a;

void bind_run(nb::module_& module) {
  nb::class_<Finding>(module, "Finding", "Something worth knowing about a measurement.")
      .def_ro("kind", &Finding::kind)
      .def_prop_ro("severity", [](const Finding& self) { return to_string(self.severity); })
      .def_ro("message", &Finding::message)
      .def_prop_ro("section",
                   [](const Finding& self) {
                     return self.section ? nb::object(as_tuple(*self.section)) : nb::none();
                   })
      .def_ro("rank", &Finding::rank)
      .def_ro("onset_step", &Finding::onset_step)
      .def("__repr__",
           [](const Finding& self) { return "<" + self.kind + ": " + self.message + ">"; });

  nb::class_<OpenSection>(module, "OpenSection", "A section that was open at the last flush.")
      .def_prop_ro("path", [](const OpenSection& self) { return as_tuple(self.path); })
      .def_ro("thread", &OpenSection::thread)
      .def_ro("count", &OpenSection::count)
      .def_prop_ro("age_s", seconds_member(&OpenSection::age));

  nb::class_<Process>(module, "Process", "One process of a run, and so one file.")
      .def_prop_ro("file", [](const Process& self) { return std::filesystem::path(self.file); })
      .def_ro("host", &Process::host)
      .def_ro("pid", &Process::pid)
      .def_ro("parent_pid", &Process::parent_pid)
      .def_ro("rank", &Process::rank)
      .def_ro("world_size", &Process::world_size)
      .def_ro("device", &Process::device)
      .def_ro("command", &Process::command)
      .def_ro("started_unix_s", &Process::started_unix_s)
      .def_ro("flushed_unix_s", &Process::flushed_unix_s)
      .def_ro("ended", &Process::ended)
      .def_ro("step_count", &Process::step_count)
      .def_ro("open_sections", &Process::open_sections)
      .def("read_steps", &read_steps, "Read this process's steps from its file.");

  const TableStyle usual;
  nb::class_<Run>(module, "Run", "A saved run: finished, crashed or still going.")
      .def_ro("id", &Run::id)
      .def_ro("snapshot", &Run::snapshot)
      .def_ro("processes", &Run::processes)
      .def_ro("other_runs", &Run::other_runs)
      .def_prop_ro("complete", &Run::complete)
      .def_prop_ro(
          "findings", [](const Run& self) { return findings(self); }, nb::rv_policy::move)
      .def("to_json", [](const Run& self) { return to_json(self); })
      .def(
          "format_report",
          [](const Run& self, unsigned width, bool color, bool unicode) {
            return format_report(self, {.width = width, .color = color, .unicode = unicode});
          },
          nb::kw_only(), "width"_a = usual.width, "color"_a = usual.color,
          "unicode"_a = usual.unicode)
      .def("__repr__", [](const Run& self) { return format_report(self); });

  module.def(
      "read_run",
      [](const std::filesystem::path& path, const std::optional<std::string>& run_id) {
        return read_run(path, run_id.value_or(""));
      },
      "path"_a, "run_id"_a = nb::none(),
      "Read a run from a folder, by default the newest; or read one run file.");
}

}  // namespace stepwatch::python
