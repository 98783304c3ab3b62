// Prometheus metrics, traces, tables and the page's figures, for `_export.py` and `_report/`.

#include <array>
#include <stepwatch/export.hpp>
#include <stepwatch/recorder.hpp>

#include "bindings.hpp"
#include "export/page/page_figures.hpp"
#include "export/prometheus/prometheus.hpp"
#include "export/tables/arrow_batches.hpp"
#include "export/tables/csv.hpp"
#include "interpreter.hpp"
#include "runtime/live/live_metrics.hpp"

namespace stepwatch::python {
namespace {

using detail::RecorderBase;
using detail::TidyTable;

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

}  // namespace

void bind_exports(nb::module_& module) {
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

  nb::class_<TidyTable>(module, "TidyTable")
      .def_ro("name", &TidyTable::name)
      .def_prop_ro("columns", &columns_of)
      .def("write_csv", &give_csv, "run"_a, "write"_a)
      .def("write_batches", &give_batches, "run"_a, "take"_a);
  module.def("tidy_tables", &detail::tidy_tables);

  module.def("page_figures", nb::overload_cast<const Run&>(&detail::page_figures), "run"_a);
  module.def("page_figures", nb::overload_cast<const Snapshot&>(&detail::page_figures),
             "snapshot"_a);
  module.def("list_figures", &detail::list_figures);
}

}  // namespace stepwatch::python
