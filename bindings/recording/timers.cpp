// The device timers. `stepwatch._timers` gives them their Python face.

#include <stepwatch/event_timer.hpp>

#include "base/non_copyable.hpp"
#include "bindings.hpp"
#include "interpreter.hpp"

namespace stepwatch::python {
namespace {

using detail::IntervalTimer;

// One that is collected without being ended is cancelled, since its reporters may be gone too.
struct Block : detail::NonCopyable {
  explicit Block(detail::OpenBlock begun) : open(std::move(begun)) {}
  ~Block() { IntervalTimer::cancel(open); }

  detail::OpenBlock open;
};

// Borrowed, so that the garbage collector can see a reporter that refers to its own timer. The
// Python timer owns its reporters, and is the only one to call this object.
void add_reporter(IntervalTimer& timer, const Callable<nb::object(...)>& callable) {
  timer.add_reporter([reporter = nb::handle(callable)](const detail::FinishedInterval& interval) {
    call_python([&] {
      reporter("t"_a = interval.time, **std::any_cast<const nb::dict&>(interval.metadata));
    });
  });
}

}  // namespace

void bind_timers(nb::module_& module) {
  nb::class_<TimerCounts>(module, "TimerCounts", "What became of a timer's intervals.")
      .def_ro("delivered", &TimerCounts::delivered)
      .def_ro("pending", &TimerCounts::pending)
      .def_ro("dropped", &TimerCounts::dropped, "The queue was full.")
      .def_ro("skipped", &TimerCounts::skipped, "Inside a graph capture.")
      .def_ro("failed", &TimerCounts::failed, "A driver error, a device reset or a fork.")
      .def_ro("reporter_errors", &TimerCounts::reporter_errors)
      .def("__repr__", [](const TimerCounts& self) {
        return nb::str(
                   "TimerCounts(delivered={}, pending={}, dropped={}, skipped={}, failed={}, "
                   "reporter_errors={})")
            .format(self.delivered, self.pending, self.dropped, self.skipped, self.failed,
                    self.reporter_errors);
      });

  nb::class_<Block>(module, "TimedBlock").def("end", [](Block& self) {
    IntervalTimer::end(self.open);
  });

  nb::class_<IntervalTimer>(module, "IntervalTimer")
      .def(
          "__init__",
          [](IntervalTimer* self, bool gaps, std::size_t max_pending) {
            new (self) IntervalTimer(gaps ? detail::Measures::gaps : detail::Measures::blocks,
                                     {.max_pending = max_pending});
          },
          "gaps"_a, "max_pending"_a)
      .def("add_reporter", add_reporter)
      .def("begin",
           [](IntervalTimer& self, const Stream& stream, const Dict<nb::str, Any>& metadata) {
             return new Block(self.begin(stream, nb::borrow<nb::dict>(metadata)));
           })
      .def("cancel_gaps", &IntervalTimer::cancel_gaps)
      .def("deliver", &IntervalTimer::deliver)
      .def("counts", &IntervalTimer::counts);
  module.attr("DEFAULT_MAX_PENDING") = TimerOptions().max_pending;

  nb::class_<EventTimer>(module, "EventTimer")
      .def(nb::init<Stream>(), "stream"_a)
      .def("_record_start",
           [](EventTimer& self, const Stream& stream) { self.record_start(stream); })
      .def("record_end", &EventTimer::record_end,
           "Wait for the work since the start, and return `elapsed_s`.")
      .def_prop_ro("elapsed_s", &EventTimer::elapsed,
                   "None before the end, inside a graph capture and after a driver error.")
      .def_prop_ro("counts", &EventTimer::counts);
}

}  // namespace stepwatch::python
