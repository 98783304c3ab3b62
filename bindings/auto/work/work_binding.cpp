// The counting of samples, tokens and FLOPs as Python's adapters see it.
#include "auto/work/model_facts.hpp"
#include "auto/work/torch_reading.hpp"
#include "auto/work/training_work.hpp"

namespace stepwatch::python {
namespace {

// `kind` is anything with a hash. `first` is a shape that no input has.
void make_signature(Signature* self, nb::handle kind, nb::handle args, nb::handle kwargs,
                    std::optional<Shape> first) {
  const WithoutTorchFunctions unseen;
  Signature call = signature_of(args, kwargs);
  call.layout = mixed(call.layout, static_cast<Hash>(nb::hash(kind)));
  if (first) call.inputs.insert(call.inputs.begin(), {.shape = std::move(*first)});
  new (self) Signature(std::move(call));
}

void bind_amounts(nb::module_& module) {
  nb::class_<Count>(module, "Count")
      .def(nb::init<>())
      .def(nb::init<double, double, double, double>())
      .def_ro("model", &Count::model)
      .def_ro("recomputed", &Count::recomputed)
      .def_ro("compiled", &Count::compiled)
      .def_ro("whole", &Count::whole)
      .def("times", &Count::times)
      .def("plus", &Count::plus);
  nb::class_<Batch>(module, "Batch")
      .def(nb::init<Number, Shape>(), "rows"_a = nb::none(), "shape"_a = nb::tuple())
      .def_ro("rows", &Batch::rows)
      .def_ro("shape", &Batch::shape)
      .def_rw("ids", &Batch::ids)
      .def_rw("positions", &Batch::positions)
      .def_rw("tokens", &Batch::tokens)
      .def_rw("lengths", &Batch::lengths);
  nb::class_<Signature>(module, "Signature")
      .def("__init__", make_signature, "kind"_a, "args"_a, "kwargs"_a, "first"_a = nb::none());
}

void bind_states(nb::module_& module) {
  nb::class_<WatchState>(module, "WatchState")
      .def("__init__",
           [](WatchState* self, nb::object dtypes, nb::object running) {
             new (self) WatchState{.dtypes = std::move(dtypes), .running = std::move(running)};
           })
      .def_rw("is_on", &WatchState::is_on)
      .def_rw("_suspensions", &WatchState::suspensions)
      .def_rw("calls", &WatchState::calls)
      .def_rw("sequence_length", &WatchState::sequence_length)
      .def_prop_ro(
          "dtypes", [](const WatchState& self)->Declared<"Dtypes"> { return self.dtypes; });
  nb::class_<ModelFacts>(module, "ModelFacts")
      .def(nb::init<>())
      .def_rw("number", &ModelFacts::number)
      .def_rw("_takes_tokens", &ModelFacts::takes_tokens)
      .def_rw("is_table", &ModelFacts::is_table)
      .def_rw("is_placed", &ModelFacts::is_placed)
      .def_rw("may_be_time_first", &ModelFacts::may_be_time_first)
      .def_rw("is_time_first", &ModelFacts::is_time_first)
      .def_rw("trainable", &ModelFacts::trainable)
      .def("_read_flags", [](ModelFacts& self, const std::vector<nb::object>& layers) {
        self.flags = WeightFlags(layers);
        return self.flags.hash();
      });
}

void bind_flops(nb::module_& module) {
  using Watch = Declared<"OperatorWatch">;
  nb::class_<FlopsMeter>(module, "FlopsMeter")
      .def(nb::init<nb::object>())
      .def_prop_ro("watch", [](const FlopsMeter& self) -> Watch { return self.watch; })
      .def_prop_ro("total", [](const FlopsMeter& self) { return self.total; })
      .def_rw("every_thread", &FlopsMeter::every_thread)
      .def("begin_call", [](FlopsMeter& self, const Signature& call) { self.begin_call(call); })
      .def("pause", &FlopsMeter::pause)
      .def("start_over", &FlopsMeter::start_over)
      .def("end_update", &FlopsMeter::end_update);
  nb::class_<UpdateFlops>(module, "UpdateFlops")
      .def(nb::init<detail::RecorderBase&, detail::Stages&, Pass, nb::object>())
      .def_ro("meter", &UpdateFlops::meter)
      .def_rw("_is_shared", &UpdateFlops::is_shared)
      .def_rw("_wants_dtypes", &UpdateFlops::wants_dtypes)
      .def_rw("_wants_note", &UpdateFlops::wants_note)
      .def_ro("_has_missed_forward", &UpdateFlops::has_missed_forward)
      .def_ro("_has_unseen_graph", &UpdateFlops::has_unseen_graph)
      .def("_add_replayed", &UpdateFlops::add_replayed, "count"_a.none())
      .def("begin_call", [](UpdateFlops& self, const Signature& call) { self.begin_call(call); })
      .def("start_over", &UpdateFlops::start_over)
      .def("add", &UpdateFlops::add, "passes"_a, "is_one_call"_a)
      .def(
          "end_update",
          [](UpdateFlops& self, Amount tokens, Amount positions, Amount samples) {
            self.end_update({.tokens = tokens, .positions = positions, .samples = samples});
          },
          "tokens"_a.none(), "positions"_a.none(), "samples"_a.none());
}

}  // namespace

void bind_work(nb::module_& module) {
  bind_amounts(module);
  bind_states(module);
  bind_flops(module);
  nb::class_<TrainingWork>(module, "TrainingWork", collectable<TrainingWork>())
      .def(nb::init<nb::object, nb::object, nb::object>())
      .def_prop_ro("_is_open", &TrainingWork::is_open)
      .def("_start_over", &TrainingWork::start_over)
      .def("suspend", &TrainingWork::suspend)
      .def("resume", &TrainingWork::resume)
      .def("fetched", &TrainingWork::fetched, "batch"_a.none(), "batch_size"_a.none())
      .def("begin_schedule", &TrainingWork::begin_schedule, "pipeline"_a)
      .def("begin_pass", &TrainingWork::begin_pass, "model"_a, "args"_a, "kwargs"_a)
      .def("end_pass", &TrainingWork::end_pass, "succeeded"_a)
      .def("begin_backward", &TrainingWork::begin_backward, "create_graph"_a)
      .def("end_backward", &TrainingWork::end_backward)
      .def("drop", &TrainingWork::drop)
      .def("end_update", &TrainingWork::end_update)
      .def("end_step", &TrainingWork::end_step)
      .def("replayed", &TrainingWork::replayed, "graph"_a, "is_part"_a);
}

}  // namespace stepwatch::python
