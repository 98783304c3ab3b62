// Rates, their basis, and the meter for a loop with no recorder.

#include <stepwatch/rates.hpp>
#include <stepwatch/throughput.hpp>

#include "base/units.hpp"
#include "bindings.hpp"
#include "data/figures.hpp"

namespace stepwatch::python {
namespace {

Declared<"dict[str, float | None] | None"> tick(Throughput& self, Amount tokens, Amount flops) {
  const std::optional<Tick> tick = self.tick({.tokens = tokens, .flops = flops});
  if (!tick) return nb::none();
  nb::dict figures;
  figures["dt_s"] = tick->dt.count();
  figures["dt_avg_s"] = tick->dt_avg.count();
  figures["tokens_per_s"] = tick->tokens_per_s;
  figures["tokens_per_s_avg"] = tick->tokens_per_s_avg;
  figures["tflops"] = tick->tflops;
  figures["tflops_avg"] = tick->tflops_avg;
  figures["mfu"] = tick->mfu;
  figures["mfu_avg"] = tick->mfu_avg;
  return figures;
}

std::string describe(const Rates& rates) {
  std::string text =
      detail::counted(rates.steps, "step") + " in " + detail::format_time(rates.wall);
  if (const auto mfu = rates.mfu()) text += ", MFU " + detail::format_percent(*mfu);
  return "<" + text + ">";
}

void bind_rates(nb::module_& module) {
  nb::class_<Rates> rates(module, "Rates", "How fast some steps went. What is not known is None.");
  rates.def_ro("steps", &Rates::steps)
      .def_ro("wall_s", &Rates::wall)
      .def_ro("work", &Rates::work)
      .def("__repr__", describe);
  for (const auto& figure : detail::kRateFigures)
    rates.def_prop_ro(figure.key, figure.value, figure.help);

  nb::class_<Basis>(module, "Basis", "What MFU and MBU were worked out from.")
      .def_ro("peak", &Basis::peak)
      .def_ro("dtype_assumed", &Basis::dtype_assumed)
      .def_ro("devices", &Basis::devices)
      .def_ro("convention", &Basis::convention);

  nb::class_<ThroughputStats> stats(module, "ThroughputStats", "The rates of a run's steps.");
  stats.def_ro("basis", &ThroughputStats::basis)
      .def_prop_ro("flops_note",
                   [](const ThroughputStats& self) { return if_not_empty(self.flops_note.text); })
      .def_prop_ro("flops_partial",
                   [](const ThroughputStats& self) { return self.flops_note.partial; });
  for (const detail::RateSpan& span : detail::kRateSpans)
    stats.def_ro(span.key, span.member, span.help);

  nb::class_<SectionThroughput> section(module, "SectionThroughput",
                                        "The rates of a section that declared its cost.");
  section.def_ro("calls", &SectionThroughput::calls).def_ro("bound", &SectionThroughput::bound);
  for (const auto& figure : detail::kSectionFigures)
    section.def_prop_ro(figure.key, figure.value, figure.help);
}

}  // namespace

void bind_throughput(nb::module_& module) {
  bind_rates(module);
  module.def(
      "mfu", &mfu, "n_params"_a, "tokens"_a, "seconds"_a, "peak_flops"_a,
      "6 x parameters x tokens / seconds / peak. A quick estimate: `Model` counts properly.");
  module.def("flops_per_token", flops_per_token, "n_params"_a, "n_layers"_a, "d_model"_a,
             "seq_len"_a, "6 x parameters + 12 x layers x d_model x seq_len, for training.");

  const ThroughputOptions usual;
  nb::class_<Throughput>(module, "Throughput")
      .def(
          "__init__",
          [](Throughput* self, Amount flops_per_step, Amount tokens_per_step, Amount peak_flops,
             std::int64_t window, std::int64_t warmup, const std::optional<ManualClock>& clock) {
            new (self) Throughput(flops_per_step, tokens_per_step, peak_flops,
                                  {.window = window, .warmup = warmup, .clock = clock});
          },
          "flops_per_step"_a = nb::none(), "tokens_per_step"_a = nb::none(),
          "peak_flops"_a = nb::none(), "window"_a = usual.window, "warmup"_a = usual.warmup,
          nb::kw_only(), "clock"_a = nb::none())
      .def("_tick", tick, "tokens"_a.none(), "flops"_a.none())
      .def("pause", &Throughput::pause, "Leave the time until `resume` out of the step.")
      .def("resume", &Throughput::resume, "End a pause.");
}

}  // namespace stepwatch::python
