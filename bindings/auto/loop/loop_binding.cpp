// The loop and its program as Python's adapters see them.
#include <memory>

#include "auto/loop/loop.hpp"

namespace stepwatch::python {
namespace {

using PythonEnd = Declared<"collections.abc.Callable[[typing.Any], None]">;
using OptionalEnd = Declared<"collections.abc.Callable[[typing.Any], None] | None">;
using OwnLoop = nb::pointer_and_handle<Loop>;

struct Ending {
  nb::object loop;  // which `end` points to
  End end;
};

Ending* ending_in(PyObject* capsule) {
  return static_cast<Ending*>(PyCapsule_GetPointer(capsule, nullptr));
}

PyObject* call_ending(PyObject* capsule, PyObject* result) {
  try {
    if (!or_python_error([&] { ending_in(capsule)->end(result); })) return nullptr;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return nullptr;
  }
  Py_RETURN_NONE;
}

// One is made for each call of the program, so it is not an instance of nanobind's, which is
// slower.
nb::object to_python(OwnLoop self, End end) {
  if (!end) return nb::none();
  static PyMethodDef definition{"end", call_ending, METH_O, nullptr};
  auto ending = std::make_unique<Ending>(Ending{nb::borrow(self.h), std::move(end)});
  const nb::object capsule = result_of([&] {
    return PyCapsule_New(ending.get(), nullptr, [](PyObject* own) { delete ending_in(own); });
  });
  std::ignore = ending.release();
  return result_of([&] { return PyCFunction_New(&definition, capsule.ptr()); });
}

template <class Result = PythonEnd, class... Arguments>
auto beginning(End (Loop::*begin)(Arguments...)) {
  return [begin](OwnLoop self, Arguments... arguments) -> Result {
    return to_python(self, (self.p->*begin)(std::move(arguments)...));
  };
}

PythonEnd begin_nested(OwnLoop self, std::string_view name, nb::handle streams,
                       nb::handle should_cancel) {
  ShouldCancel cancels;
  if (!should_cancel.is_none()) {
    cancels = [ask = nb::borrow(should_cancel)](nb::handle result) {
      return is_true(call(ask, result));
    };
  }
  const nb::object used = streams.is_none() ? self.p->stream : nb::borrow(streams);
  return to_python(self, self.p->begin_nested(name, used, std::move(cancels)));
}

// A sampler's `batch_size` may be anything.
PythonEnd begin_fetch(OwnLoop self, Key loader, bool has_grad, bool stops_workers,
                      nb::handle batch_size) {
  std::optional<std::int64_t> size;
  nb::try_cast(batch_size, size);
  return to_python(self, self.p->begin_fetch(loader, has_grad, stops_workers, size));
}

PythonEnd begin_pass(OwnLoop self, nb::handle model, bool has_grad, nb::handle args,
                     nb::handle kwargs, bool is_later_part) {
  const PassCall pass{PassModel(model), args, kwargs};
  return to_python(self, self.p->begin_pass(pass, has_grad, is_later_part));
}

PythonEnd begin_inference(OwnLoop self, nb::handle model, nb::handle args, nb::handle kwargs,
                          nb::handle runs_as, std::string_view phase) {
  return to_python(self, self.p->begin_inference({PassModel(model), args, kwargs}, runs_as, phase));
}

template <Text Type, class Owner>
auto getter(nb::object Owner::* member) {
  return [member](const Owner& self) -> Declared<Type> { return self.*member; };
}

void bind_program(nb::module_& module) {
  module.attr("MANUAL_UPDATE") = kManualUpdate;
  nb::class_<Optimizers>(module, "Optimizers")
      .def("add", &Optimizers::add)
      .def("forget", &Optimizers::forget);
  nb::class_<Loaders>(module, "Loaders")
      .def("add", &Loaders::add)
      .def("is_trained_on",
           [](const Loaders& self, Key key) { return self.trained_on.contains(key); });
  nb::class_<Program>(module, "Program", collectable<Program>())
      .def(nb::init<>())
      .def_ro("optimizers", &Program::optimizers)
      .def_ro("loaders", &Program::loaders)
      .def_ro("last_trained", &Program::last_trained)
      .def_rw("has_trained", &Program::has_trained)
      .def_rw("has_inferred", &Program::has_inferred)
      .def_prop_ro("trains", &Program::trains);
}

}  // namespace

void bind_loop(nb::module_& module) {
  bind_program(module);
  module.attr("no_stream") = no_stream();
  nb::class_<Loop, CallGate>(module, "ThreadLoop", collectable<Loop>())
      .def(nb::init<nb::object, nb::object, nb::object, nb::object, nb::object>())
      .def_prop_ro("stages", getter<"Stages">(&Loop::stages))
      .def_prop_ro("work", getter<"WorkCounter">(&Loop::work))
      .def_prop_ro("stream", getter<"Streams">(&Loop::stream))
      .def_prop_rw("inference", getter<"Inference">(&Loop::inference),
                   [](Loop& self, nb::object given) { self.inference = std::move(given); })
      .def_ro("is_updating", &Loop::is_updating)
      .def_ro("has_trained", &Loop::has_trained)
      .def_prop_ro("is_training", &Loop::is_training)
      .def_prop_ro("is_evaluating", &Loop::is_evaluating)
      .def_prop_ro("infers", &Loop::infers)
      .def_prop_ro("steps_ended", &Loop::steps_ended)
      .def("follow", &Loop::follow)
      .def("begin_evaluation", beginning(&Loop::begin_evaluation))
      .def("end_evaluation", &Loop::end_evaluation)
      .def("begin_checkpoint", beginning(&Loop::begin_checkpoint))
      .def("begin_nested", begin_nested, "name"_a, "streams"_a = nb::none(),
           "should_cancel"_a = nb::none())
      .def("begin_sync", beginning<OptionalEnd>(&Loop::begin_sync))
      .def("begin_capture", beginning(&Loop::begin_capture))
      .def("finish", &Loop::finish, "long_after"_a = false)
      .def("recover", &Loop::recover)
      .def("begin_epoch", beginning(&Loop::begin_epoch))
      .def("begin_fetch", begin_fetch, "loader"_a, "has_grad"_a, "stops_workers"_a,
           "batch_size"_a = nb::none())
      .def("begin_announced_fetch", beginning(&Loop::begin_announced_fetch))
      .def("begin_stopping_workers", beginning(&Loop::begin_stopping_workers))
      .def("begin_pass", begin_pass, "model"_a, "has_grad"_a, "args"_a, "kwargs"_a,
           "is_later_part"_a = false)
      .def("only_infers",
           [](const Loop& self, nb::handle model, bool has_grad) {
             return self.only_infers(PassModel(model), has_grad);
           })
      .def("begin_inference", begin_inference, "model"_a, "args"_a, "kwargs"_a,
           "runs_as"_a = nb::none(), "phase"_a = "")
      .def("begin_generation", beginning(&Loop::begin_generation))
      .def("begin_backward", beginning(&Loop::begin_backward), "create_graph"_a, "then"_a = "")
      .def("begin_schedule", beginning<OptionalEnd>(&Loop::begin_schedule), "pipeline"_a,
           "trains"_a)
      .def("begin_replay", beginning(&Loop::begin_replay), "model"_a.none(), "has_grad"_a,
           "has_backward"_a, "optimizers"_a)
      .def("begin_update", &Loop::begin_update, "optimizer"_a, "has_closure"_a = false)
      .def("begin_closure", beginning(&Loop::begin_closure))
      .def("end_update", &Loop::end_update)
      .def("begin_update_part", beginning<OptionalEnd>(&Loop::begin_update_part))
      .def("updated_unseen", &Loop::updated_unseen, "since_last_section"_a = false);
}

}  // namespace stepwatch::python
