// How a saved run went over time, and by rank.

#include <stepwatch/run.hpp>

#include "bindings.hpp"
#include "data/figures.hpp"

namespace stepwatch::python {
namespace {

void bind_traces(nb::module_& module) {
  nb::class_<TraceEvent>(module, "TraceEvent", "One call of a section, on a thread or a stream.")
      .def_prop_ro("path", [](const TraceEvent& self) { return as_tuple(self.path); })
      .def_prop_ro("layer",
                   [](const TraceEvent& self) {
                     return self.layer == kNoLayer ? std::nullopt : std::optional(self.layer);
                   })
      .def_prop_ro("thread",
                   [](const TraceEvent& self) {
                     return self.stream.empty() ? std::optional(self.thread) : std::nullopt;
                   })
      .def_prop_ro("stream", [](const TraceEvent& self) { return if_not_empty(self.stream); })
      .def_ro("start_s", &TraceEvent::start)
      .def_ro("duration_s", &TraceEvent::duration)
      .def_ro("open", &TraceEvent::open);

  nb::class_<TraceStep>(module, "TraceStep", "A step that a trace holds.")
      .def_ro("index", &TraceStep::index)
      .def_ro("start_s", &TraceStep::start)
      .def_ro("duration_s", &TraceStep::duration)
      .def_ro("device_start_s", &TraceStep::device_start)
      .def_ro("device_duration_s", &TraceStep::device_duration)
      .def_ro("normal", &TraceStep::normal)
      .def_ro("partial", &TraceStep::partial);

  nb::class_<Trace>(module, "Trace", "Every section of a few steps.")
      .def_ro("reason", &Trace::reason)
      .def_ro("step", &Trace::step)
      .def_ro("steps", &Trace::steps)
      .def_ro("events", &Trace::events);
}

void bind_timeline(nb::module_& module) {
  nb::class_<TimelinePoint>(module, "TimelinePoint", "Some consecutive steps of all ranks.")
      .def_ro("first_step", &TimelinePoint::first_step)
      .def_ro("steps", &TimelinePoint::steps)
      .def_ro("start_s", &TimelinePoint::start)
      .def_ro("mean_s", &TimelinePoint::mean)
      .def_ro("slowest_s", &TimelinePoint::slowest)
      .def_ro("slowest_step", &TimelinePoint::slowest_step)
      .def_ro("tokens", &TimelinePoint::tokens)
      .def_ro("unattributed_s", &TimelinePoint::unattributed)
      .def_ro("split_s", &TimelinePoint::split);

  nb::class_<Timeline>(module, "Timeline", "All of a run's steps, in at most 2,048 points.")
      .def_ro("sections", &Timeline::sections)
      .def_ro("points", &Timeline::points);
}

}  // namespace

void bind_history(nb::module_& module) {
  bind_traces(module);
  bind_timeline(module);
  nb::class_<SensorSample>(module, "SensorSample", "The sensors at one moment.")
      .def_ro("time_s", &SensorSample::time)
      .def_ro("values", &SensorSample::values);

  nb::class_<Goodput> goodput(module, "Goodput", "Where a run's wall time went.");
  for (const auto& figure : detail::kGoodputFigures) {
    goodput.def_prop_ro(
        figure.key, [&figure](const Goodput& self) { return figure.value(self).value_or(0); },
        figure.help);
  }

  nb::class_<Rank>(module, "Rank", "All the processes of one rank, as places in `processes`.")
      .def_ro("rank", &Rank::rank)
      .def_ro("attempts", &Rank::attempts)
      .def_ro("workers", &Rank::workers)
      .def_ro("steps", &Rank::steps);

  nb::class_<Spread>(module, "Spread", "A section's mean time in a step, over the ranks.")
      .def_ro("least_s", &Spread::least)
      .def_ro("median_s", &Spread::median)
      .def_ro("most_s", &Spread::most)
      .def_ro("slowest_rank", &Spread::slowest_rank);
}

}  // namespace stepwatch::python
