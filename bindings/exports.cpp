// Metrics, traces, stacks, tables, the live view and the page's figures, for Python to hand out.

#include <array>
#include <memory>
#include <stepwatch/export.hpp>
#include <stepwatch/recorder.hpp>

#include "base/output_file.hpp"
#include "bindings.hpp"
#include "export/page/flame_graph.hpp"
#include "export/page/page_figures.hpp"
#include "export/prometheus/prometheus.hpp"
#include "export/tables/tidy_tables.hpp"
#include "export/top/live_view.hpp"
#include "interpreter.hpp"
#include "runtime/live/live_metrics.hpp"

namespace stepwatch::python {
namespace {

using detail::RecorderBase;
using detail::TidyTable;

// Python cannot say when an object is destroyed, so it closes this one.
struct ClosableFile {
  std::unique_ptr<detail::OutputFile> file;
};

// Each family's name, type, help and samples; each sample's name, labels and value.
using Families = Declared<"list[tuple[str, str, str, list[tuple[str, dict[str, str], float]]]]">;

Families families_of(RecorderBase& recorder, const PrometheusOptions& options) {
  nb::list families;
  for (const detail::MetricFamily& family : detail::live_metrics(recorder, options)) {
    nb::list samples;
    for (const detail::MetricSample& sample : family.samples) {
      nb::dict labels;
      for (const auto& [name, value] : sample.labels) labels[name.c_str()] = value;
      samples.append(nb::make_tuple(sample.name, labels, sample.value));
    }
    families.append(nb::make_tuple(family.name, family.type, family.help, samples));
  }
  return families;
}

template <class Source>
void bind_prometheus_of(nb::module_& module) {
  module.def(
      "to_prometheus",
      [](Source& source, const PrometheusOptions& options) {
        return to_prometheus(source, options);
      },
      "source"_a, "options"_a);
  module.def(
      "write_prometheus",
      [](const FileName& path, Source& source, const PrometheusOptions& options) {
        without_gil([&] { write_prometheus(path, source, options); });
      },
      "path"_a, "source"_a, "options"_a);
}

List<Tuple<nb::str, nb::str>> columns_of(const TidyTable& table) {
  constexpr std::array kArrowTypes{"string", "int64", "float64"};
  nb::list columns;
  for (const detail::TidyColumn& column : table.columns)
    columns.append(
        nb::make_tuple(column.name, kArrowTypes.at(static_cast<std::size_t>(column.type))));
  return columns;
}

void give_batches(const TidyTable& table, const Run& run,
                  const Callable<nb::object(int, List<List<nb::bytes>>)>& take) {
  write_batches(run, table, [&](std::size_t rows, const std::vector<detail::ArrowColumn>& columns) {
    raise_pending_signal();
    nb::list all;
    for (const detail::ArrowColumn& column : columns) {
      nb::list buffers;
      buffers.append(as_bytes(column.validity));
      if (!column.offsets.empty()) buffers.append(as_bytes(column.offsets));
      buffers.append(as_bytes(column.values));
      all.append(buffers);
    }
    take(rows, all);
  });
}

void give_csv(const TidyTable& table, const Run& run,
              const Callable<nb::object(nb::bytes)>& write) {
  write_csv(run, table, [&](std::string_view piece) {
    raise_pending_signal();
    write(as_bytes(piece));
  });
}

// What `stepwatch top` draws with.
void bind_live_view(nb::module_& module) {
  using detail::LiveJob;
  nb::class_<LiveJob>(module, "LiveJob")
      .def(nb::init<FileName, std::string>(), "path"_a, "run_id"_a)
      .def(
          "refresh",
          [](LiveJob& self, double now_unix_s) {
            // The first reading of a large run takes a while, and Ctrl-C should end it.
            self.refresh(now_unix_s, [](std::uint64_t /*done*/, std::uint64_t /*total*/) {
              raise_pending_signal();
            });
          },
          "now_unix_s"_a)
      .def("require_run",
           [](const LiveJob& self) {
             if (!self.now()) throw Error(self.why_absent());
           })
      .def_prop_ro("bytes_read", &LiveJob::bytes_read)
      .def(
          "format",
          [](const LiveJob& self, unsigned width, unsigned height, bool color, bool unicode) {
            return format_live(self, {.width = width, .color = color, .unicode = unicode}, height);
          },
          nb::kw_only(), "width"_a, "height"_a, "color"_a, "unicode"_a);
}

}  // namespace

void bind_exports(nb::module_& module) {
  bind_live_view(module);
  nb::class_<PrometheusOptions>(module, "PrometheusOptions")
      .def(nb::init<>())
      .def_rw("labels", &PrometheusOptions::labels)
      .def_rw("max_names", &PrometheusOptions::max_names)
      .def("check_for_runs", &detail::check_for_runs);
  bind_prometheus_of<RecorderBase>(module);
  bind_prometheus_of<const Run>(module);
  module.def("metric_families", &families_of, "recorder"_a, "options"_a);

  module.def(
      "write_trace",
      [](const FileName& path, const Run& run, const std::vector<int>& ranks) {
        without_gil([&] { write_trace(path, run, {.ranks = ranks}); });
      },
      "path"_a, "run"_a, "ranks"_a);
  for (const auto& [name, write] :
       {std::pair("write_speedscope", &write_speedscope), {"write_pprof", &write_pprof}}) {
    module.def(
        name,
        [write = write](const FileName& path, const Run& run, const std::vector<int>& ranks) {
          without_gil([&] { write(path, run, {.ranks = ranks}); });
        },
        "path"_a, "run"_a, "ranks"_a);
  }

  nb::class_<ClosableFile>(module, "OutputFile")
      .def("__init__",
           [](ClosableFile* self, const FileName& target) {
             std::unique_ptr<detail::OutputFile> file;
             without_gil([&] { file = std::make_unique<detail::OutputFile>(target); });
             new (self) ClosableFile{std::move(file)};
           })
      .def_prop_ro("descriptor", [](const ClosableFile& self) { return self.file->descriptor(); })
      .def("commit", [](const ClosableFile& self) { self.file->commit(); })
      .def("close", [](ClosableFile& self) { self.file.reset(); });

  nb::class_<TidyTable>(module, "TidyTable")
      .def_ro("name", &TidyTable::name)
      .def_prop_ro("columns", &columns_of)
      .def("write_csv", &give_csv, "run"_a, "write"_a)
      .def("write_batches", &give_batches, "run"_a, "take"_a);
  module.def("tidy_tables", &detail::tidy_tables);

  module.def("page_figures", nb::overload_cast<const Run&>(&detail::page_figures), "run"_a);
  module.def("page_figures", nb::overload_cast<const Snapshot&>(&detail::page_figures),
             "snapshot"_a);
  module.def("flame_graph", &detail::flame_graph, "run"_a);
  module.def("list_figures", &detail::list_figures);
}

}  // namespace stepwatch::python
