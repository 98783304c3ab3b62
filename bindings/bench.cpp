// Benchmarks. stepwatch/_bench.py finds the stream, and calls these.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <stepwatch/bench.hpp>

#include "bindings.hpp"
#include "choices.hpp"
#include "data/rates/rate_figures.hpp"

namespace stepwatch::python {
namespace {

using nb::literals::operator""_a;

detail::Repeater python_repeater(nb::handle function) {
  return [function](std::uint64_t calls) {
    for (; calls != 0; --calls) {
      PyObject* result = PyObject_CallNoArgs(function.ptr());
      if (result == nullptr) throw nb::python_error();
      Py_DECREF(result);
    }
    // A built-in function never passes through the interpreter, which is what notices Ctrl-C.
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
}

// A negative count is refused as zero is.
std::uint64_t as_count(std::int64_t count) { return std::max<std::int64_t>(count, 0); }

std::optional<std::uint64_t> as_count(std::optional<std::int64_t> count) {
  return count ? std::optional(as_count(*count)) : std::nullopt;
}

std::vector<Seconds> times_from(const nb::iterable& times_s) {
  std::vector<Seconds> times;
  for (const nb::handle time : times_s) {
    times.emplace_back(PyFloat_AsDouble(time.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
  }
  return times;
}

auto statistic(std::optional<Seconds> (BenchStats::*getter)() const) {
  return [getter](const BenchStats& self) { return in_seconds((self.*getter)()); };
}

std::optional<std::string_view> cache_name(const BenchStats& stats) {
  const std::optional<Cache> cache = stats.cache();
  return cache ? std::optional(to_string(*cache)) : std::nullopt;
}

nb::object peak_memory_of(const BenchStats& stats) {
  const std::optional<PeakMemory>& peak = stats.peak_memory();
  if (!peak) return nb::none();
  return nb::module_::import_("stepwatch._memory").attr("PeakMemory")(peak->bytes, peak->source);
}

template <class Value>
void put_if_present(const nb::dict& dict, const char* key, const std::optional<Value>& value) {
  if (value) dict[key] = *value;
}

void put_findings(const nb::dict& dict, const std::vector<Finding>& findings) {
  nb::list kinds;
  for (const Finding& finding : findings) kinds.append(finding.kind);
  if (!findings.empty()) dict["findings"] = kinds;
}

nb::dict stats_as_dict(const BenchStats& stats) {
  nb::dict dict;
  dict["label"] = stats.label();
  dict["n"] = stats.n();
  put_if_present(dict, "mean_s", in_seconds(stats.mean()));
  put_if_present(dict, "min_s", in_seconds(stats.min()));
  put_if_present(dict, "max_s", in_seconds(stats.max()));
  put_if_present(dict, "p50_s", in_seconds(stats.p50()));
  put_if_present(dict, "p95_s", in_seconds(stats.p95()));
  put_if_present(dict, "device", stats.device());
  put_if_present(dict, "cache", cache_name(stats));
  put_if_present(dict, "batch", stats.batch());
  if (const std::optional<PeakMemory>& peak = stats.peak_memory()) {
    dict["peak_memory_bytes"] = peak->bytes;
    dict["peak_memory_source"] = peak->source;
  }
  if (const std::optional<SectionThroughput>& rates = stats.throughput()) {
    for (const detail::SectionFigure& figure : detail::kSectionFigures)
      put_if_present(dict, figure.name, *rates.*figure.member);
  }
  put_findings(dict, stats.findings());
  return dict;
}

std::optional<std::pair<double, double>> interval_of(const Comparison& comparison) {
  if (!comparison.interval) return std::nullopt;
  return std::pair(comparison.interval->low, comparison.interval->high);
}

nb::dict comparison_as_dict(const Comparison& comparison) {
  nb::dict dict;
  dict["verdict"] = to_string(comparison.verdict);
  put_if_present(dict, "ratio", comparison.ratio);
  put_if_present(dict, "interval", interval_of(comparison));
  dict["tolerance"] = comparison.tolerance;
  dict["baseline"] = stats_as_dict(comparison.baseline);
  dict["candidate"] = stats_as_dict(comparison.candidate);
  put_findings(dict, comparison.findings);
  return dict;
}

void bind_bench_results(const nb::module_& module) {
  nb::class_<BenchStats>(module, "BenchStats", "Exact statistics of a list of times.")
      .def(
          "__init__",
          [](BenchStats* self, std::string label, const nb::iterable& times_s) {
            new (self) BenchStats(std::move(label), times_from(times_s));
          },
          "label"_a, "times_s"_a)
      .def_prop_ro("label", &BenchStats::label)
      .def_prop_ro("n", &BenchStats::n)
      .def_prop_ro("times_s",
                   [](const BenchStats& self) {
                     nb::list times;
                     for (const Seconds time : self.times()) times.append(time.count());
                     return times;
                   })
      .def_prop_ro("mean_s", statistic(&BenchStats::mean))
      .def_prop_ro("min_s", statistic(&BenchStats::min))
      .def_prop_ro("max_s", statistic(&BenchStats::max))
      .def_prop_ro("p50_s", statistic(&BenchStats::p50))
      .def_prop_ro("p95_s", statistic(&BenchStats::p95))
      .def(
          "percentile",
          [](const BenchStats& self, double p) { return in_seconds(self.percentile(p)); }, "p"_a,
          "In seconds, for p from 0 to 100; linear between neighbouring samples.")
      .def_prop_ro("device", &BenchStats::device)
      .def_prop_ro("cache", &cache_name)
      .def_prop_ro("batch", &BenchStats::batch)
      .def_prop_ro("peak_memory", &peak_memory_of)
      .def_prop_ro("throughput", &BenchStats::throughput, nb::rv_policy::copy)
      .def_prop_ro("peak", &BenchStats::peak, nb::rv_policy::copy)
      .def_prop_ro("findings", &BenchStats::findings, nb::rv_policy::copy)
      .def("as_dict", &stats_as_dict, "The figures by name, without those that are absent.")
      .def("__repr__", [](const BenchStats& self) { return to_string(self); });

  nb::class_<Comparison>(module, "Comparison", "A candidate's time against a baseline's.")
      .def_prop_ro("verdict", [](const Comparison& self) { return to_string(self.verdict); })
      .def_ro("ratio", &Comparison::ratio)
      .def_prop_ro("interval", &interval_of)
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

}  // namespace

void bind_bench(nb::module_& module) {
  bind_bench_results(module);

  module.def(
      "bench",
      [](const nb::callable& fn, std::string label, const Stream& stream, const std::string& cache,
         double budget_s, double warmup_s, double precision, std::int64_t min_samples,
         std::optional<std::int64_t> batch, bool peak_memory, const nb::callable& reset_peak,
         const nb::callable& read_peak, std::optional<double> flops, std::optional<double> bytes,
         std::optional<Peak> peak) {
        return detail::run_bench(python_repeater(fn),
                                 {.label = std::move(label),
                                  .stream = stream,
                                  .cache = named_value("cache", cache, Cache::warm, Cache::cold),
                                  .budget = Seconds(budget_s),
                                  .warmup = Seconds(warmup_s),
                                  .precision = precision,
                                  .min_samples = as_count(min_samples),
                                  .batch = as_count(batch),
                                  .peak_memory = peak_memory,
                                  .cost = {.flops = flops, .bytes = bytes},
                                  .peak = std::move(peak)},
                                 python_probe(reset_peak, read_peak));
      },
      "fn"_a, nb::kw_only(), "label"_a, "stream"_a, "cache"_a, "budget_s"_a, "warmup_s"_a,
      "precision"_a, "min_samples"_a, "batch"_a.none(), "peak_memory"_a, "reset_peak"_a,
      "read_peak"_a, "flops"_a.none(), "bytes"_a.none(), "peak"_a.none());

  module.def(
      "compare",
      [](const nb::callable& baseline_fn, const nb::callable& candidate_fn,
         std::pair<std::string, std::string> labels, const Stream& stream, const std::string& cache,
         double budget_s, double warmup_s, double precision, std::int64_t min_samples,
         std::optional<std::int64_t> batch, double tolerance, std::optional<std::uint64_t> seed) {
        return detail::run_compare(python_repeater(baseline_fn), python_repeater(candidate_fn),
                                   {.baseline_label = std::move(labels.first),
                                    .candidate_label = std::move(labels.second),
                                    .stream = stream,
                                    .cache = named_value("cache", cache, Cache::warm, Cache::cold),
                                    .budget = Seconds(budget_s),
                                    .warmup = Seconds(warmup_s),
                                    .precision = precision,
                                    .min_samples = as_count(min_samples),
                                    .batch = as_count(batch),
                                    .tolerance = tolerance,
                                    .seed = seed});
      },
      "baseline_fn"_a, "candidate_fn"_a, nb::kw_only(), "labels"_a, "stream"_a, "cache"_a,
      "budget_s"_a, "warmup_s"_a, "precision"_a, "min_samples"_a, "batch"_a.none(), "tolerance"_a,
      "seed"_a.none());
}

}  // namespace stepwatch::python
