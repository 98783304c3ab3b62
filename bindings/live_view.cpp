// What `stepwatch top` draws with.
#include "export/top/live_view.hpp"

#include "bindings.hpp"
#include "interpreter.hpp"

namespace stepwatch::python {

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

}  // namespace stepwatch::python
