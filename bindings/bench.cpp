// Benchmarks. stepwatch/_bench.py finds the stream, and calls these.

#include <stepwatch/bench.hpp>

#include "data/figures.hpp"
#include "fields.hpp"
#include "interpreter.hpp"

namespace stepwatch::python {
namespace {

detail::Repeater python_repeater(nb::handle function) {
  return [function](std::uint64_t calls) {
    for (; calls != 0; --calls) {
      PyObject* result = PyObject_CallNoArgs(function.ptr());
      if (result == nullptr) throw nb::python_error();
      Py_DECREF(result);
    }
    raise_pending_signal();  // `function` may be a built-in
  };
}

std::vector<Seconds> times_from(const nb::iterable& times_s) {
  std::vector<Seconds> times;
  for (const nb::handle time : times_s) {
    times.emplace_back(PyFloat_AsDouble(time.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return times;
}

Declared<"PeakMemory | None"> peak_memory_of(const BenchStats& stats) {
  const std::optional<PeakMemory>& peak = stats.peak_memory();
  if (!peak) return nb::none();
  return nb::module_::import_("stepwatch._memory").attr("PeakMemory")(peak->bytes, peak->source);
}

nb::dict attributes_not_none(nb::handle object, std::initializer_list<const char*> names) {
  nb::dict dict;
  for (const char* name : names) {
    if (const nb::object value = object.attr(name); !value.is_none()) dict[name] = value;
  }
  return dict;
}

void put_findings(const nb::dict& dict, const std::vector<Finding>& findings) {
  nb::list kinds;
  for (const Finding& finding : findings) kinds.append(finding.kind);
  if (!findings.empty()) dict["findings"] = kinds;
}

Dict<nb::str, Any> stats_as_dict(const BenchStats& stats) {
  nb::dict dict = attributes_not_none(
      nb::cast(&stats, nb::rv_policy::reference),
      {"label", "n", "mean_s", "min_s", "max_s", "p50_s", "p95_s", "device", "cache", "batch"});
  if (const std::optional<PeakMemory>& peak = stats.peak_memory()) {
    dict["peak_memory_bytes"] = peak->bytes;
    dict["peak_memory_source"] = peak->source;
  }
  if (const std::optional<SectionThroughput>& rates = stats.throughput()) {
    for (const auto& [figure, value] : measured(detail::kSectionFigures, *rates))
      dict[figure.key] = value;
  }
  put_findings(dict, stats.findings());
  return dict;
}

Dict<nb::str, Any> comparison_as_dict(const Comparison& comparison) {
  nb::dict dict = attributes_not_none(nb::cast(&comparison, nb::rv_policy::reference),
                                      {"verdict", "ratio", "interval", "tolerance"});
  dict["baseline"] = stats_as_dict(comparison.baseline);
  dict["candidate"] = stats_as_dict(comparison.candidate);
  put_findings(dict, comparison.findings);
  return dict;
}

void bind_bench_results(const nb::module_& module) {
  nb::class_<BenchStats>(module, "BenchStats", "Exact statistics of a list of times.")
      .def(
          "__init__",
          [](BenchStats* self, std::string label,
             const nb::typed<nb::iterable, StubName<"typing.SupportsFloat">>& times_s) {
            new (self) BenchStats(std::move(label), times_from(times_s));
          },
          "label"_a, "times_s"_a)
      .def_prop_ro("label", &BenchStats::label)
      .def_prop_ro("n", &BenchStats::n)
      .def_prop_ro("times_s", &BenchStats::times)
      .def_prop_ro("mean_s", &BenchStats::mean)
      .def_prop_ro("min_s", &BenchStats::min)
      .def_prop_ro("max_s", &BenchStats::max)
      .def_prop_ro("p50_s", &BenchStats::p50)
      .def_prop_ro("p95_s", &BenchStats::p95)
      .def("percentile", &BenchStats::percentile, "p"_a,
           "In seconds, for p from 0 to 100; linear between neighbouring samples.")
      .def_prop_ro("device", &BenchStats::device)
      .def_prop_ro("cache", &BenchStats::cache)
      .def_prop_ro("batch", &BenchStats::batch)
      .def_prop_ro("peak_memory", &peak_memory_of)
      .def_prop_ro("throughput", &BenchStats::throughput, nb::rv_policy::copy)
      .def_prop_ro("peak", &BenchStats::peak, nb::rv_policy::copy)
      .def_prop_ro("findings", &BenchStats::findings, nb::rv_policy::copy)
      .def("as_dict", &stats_as_dict, "The figures by name, without those that are absent.")
      .def("__repr__", [](const BenchStats& self) { return to_string(self); });

  nb::class_<Comparison>(module, "Comparison", "A candidate's time against a baseline's.")
      .def_ro("verdict", &Comparison::verdict)
      .def_ro("ratio", &Comparison::ratio)
      .def_ro("interval", &Comparison::interval)
      .def_ro("tolerance", &Comparison::tolerance)
      .def_ro("baseline", &Comparison::baseline)
      .def_ro("candidate", &Comparison::candidate)
      .def_ro("findings", &Comparison::findings, nb::rv_policy::copy)
      .def("as_dict", &comparison_as_dict, "The figures by name, without those that are absent.")
      .def("__repr__", [](const Comparison& self) { return to_string(self); });
}

detail::PeakProbe python_probe(nb::handle reset_peak, nb::handle read_peak) {
  return {.reset = [reset_peak] { return nb::cast<bool>(reset_peak()); },
          .read = [read_peak]() -> std::optional<PeakMemory> {
            const nb::object peak = read_peak();
            if (peak.is_none()) return std::nullopt;
            return PeakMemory{.bytes = nb::cast<std::uint64_t>(nb::int_(peak)),
                              .source = nb::cast<std::string>(peak.attr("source"))};
          }};
}

// What `bench` and `compare` share.
template <class Options>
Options sampling_options(const Stream& stream, const Keywords& keywords) {
  Options options{.stream = stream};
  keywords.read("cache", options.cache);
  keywords.read("budget_s", options.budget);
  keywords.read("warmup_s", options.warmup);
  keywords.read("precision", options.precision);
  std::int64_t min_samples = 0;
  std::optional<std::int64_t> batch;
  keywords.read("min_samples", min_samples);
  keywords.read("batch", batch);
  // A negative count is refused as zero is.
  options.min_samples = std::max<std::int64_t>(min_samples, 0);
  if (batch) options.batch = std::max<std::int64_t>(*batch, 0);
  return options;
}

BenchStats bench_function(const Callable<nb::object()>& fn, const Stream& stream,
                          const Dict<nb::str, Any>& given, std::optional<Peak> peak,
                          const Callable<bool()>& reset_peak,
                          const Callable<StubName<"PeakMemory | None">()>& read_peak) {
  const Keywords keywords{given};
  auto options = sampling_options<BenchOptions>(stream, keywords);
  keywords.read("label", options.label);
  keywords.read("peak_memory", options.peak_memory);
  keywords.read("flops", options.cost.flops);
  keywords.read("bytes", options.cost.bytes);
  options.peak = std::move(peak);
  return detail::run_bench(python_repeater(fn), options, python_probe(reset_peak, read_peak));
}

Comparison compare_functions(const Callable<nb::object()>& baseline,
                             const Callable<nb::object()>& candidate, const Stream& stream,
                             const Dict<nb::str, Any>& given,
                             std::pair<std::string, std::string> labels) {
  const Keywords keywords{given};
  auto options = sampling_options<CompareOptions>(stream, keywords);
  keywords.read("tolerance", options.tolerance);
  keywords.read("seed", options.seed);
  options.baseline_label = std::move(labels.first);
  options.candidate_label = std::move(labels.second);
  return detail::run_compare(python_repeater(baseline), python_repeater(candidate), options);
}

}  // namespace

void bind_bench(nb::module_& module) {
  bind_bench_results(module);
  module.def("bench", bench_function);
  module.def("compare", compare_functions);
}

}  // namespace stepwatch::python
