#include "auto/work/training_work.hpp"

#include "auto/work/model_facts.hpp"
#include "auto/work/torch_reading.hpp"

namespace stepwatch::python {
namespace {

constexpr std::int64_t kMostIdleFetches = 2;  // a loader may be one batch ahead

}  // namespace

TrainingWork::TrainingWork(nb::object flops, nb::object inference, nb::object rows_of)
    : flops_object_(std::move(flops)),
      inference_(std::move(inference)),
      rows_of_(std::move(rows_of)),
      flops_(nb::cast<UpdateFlops&>(flops_object_)),
      meter_(flops_.meter) {}

Signature TrainingWork::signature_for(Call kind, Hash detail) {
  return {.layout = mixed(static_cast<Hash>(kind), detail)};
}

// That of a pass of inference that is under way, if any.
const FlopsMeter* TrainingWork::inference_meter() const {
  if (has_trained_) return nullptr;
  const nb::object flops = attribute<"flops">(inference_);
  return flops.is_none() ? nullptr : &nb::cast<UpdateFlops&>(flops).meter;
}

void TrainingWork::suspend() const {
  meter_.suspend_watch();
  if (const FlopsMeter* meter = inference_meter()) meter->suspend_watch();
}

void TrainingWork::resume() const {
  meter_.resume_watch();
  if (const FlopsMeter* meter = inference_meter()) meter->resume_watch();
}

void TrainingWork::fetched(nb::handle batch, Number batch_size) {
  has_kept_graph_ = false;
  const WithoutTorchFunctions unseen;
  Number rows = rows_of_plain_fields(batch);
  if (!rows) rows = nb::cast<Number>(call(rows_of_, batch));
  samples_.fetched(rows, batch_size);
  if (!has_trained_) call_method<"fetched">(inference_, rows);
  if (!begins_early_ || calls_ != 0 || !is_grad_enabled()) return;
  start_over();
  if (++fetches_ <= kMostIdleFetches)  // or else this thread does not train
    begin_call(signature_of(nb::make_tuple(batch), nb::dict()));
}

void TrainingWork::follow(nb::handle pipeline) {
  samples_.is_in_pipeline = !pipeline.is_none();
  const WithoutTorchFunctions unseen;
  call_method<"follow">(flops_object_, pipeline);
}

void TrainingWork::begin_schedule(nb::handle pipeline) {
  if (has_ended_ || calls_ == 0) start_over();
  begins_early_ = false;
  is_scheduled_ = true;
  set_attribute<"pipeline">(inference_, pipeline);
  follow(pipeline);
}

void TrainingWork::continue_or_start_over() {
  if (has_ended_ && is_scheduled_) {
    // Only its place in the whole schedule tells which pass a backward pass is of.
    has_ended_ = false;
    first_node_ = autograd_nodes_made();
  } else if (has_ended_) {
    start_over();
  } else if (is_open_ && calls_ == 0) {
    meter_.update_total();
    if (meter_.total.value_or(Count{}).model != 0) return;
    begins_early_ = false;
    start_over();
  } else {
    begins_early_ = begins_early_ && is_open_;
  }
}

nb::object TrainingWork::traits_of(nb::handle model) {
  if (!model.is(last_model_)) {
    last_traits_ = call_method<"_traits_of">(self(), model);
    last_model_ = nb::borrow(model);
  }
  return last_traits_;
}

Batch TrainingWork::describe(nb::handle traits, nb::handle args, nb::handle kwargs,
                             const Signature& call) const {
  const ModelFacts& facts = facts_of(traits);
  // Most models that take no tokens have their batch first, and its shape has been read.
  if (nb::len(args) != 0 && is_plain_tensor(PyTuple_GET_ITEM(args.ptr(), 0)) &&
      !facts.takes_tokens && facts.is_placed) {
    const Shape& shape = call.inputs.front().shape;
    if (!shape.empty()) return {.rows = shape.front(), .shape = shape};
  }
  return nb::cast<Batch>(call_method<"_describe">(self(), traits, args, kwargs));
}

void TrainingWork::begin_pass(nb::handle model, nb::handle args, nb::handle kwargs) {
  const bool has_grad = is_grad_enabled();
  continue_or_start_over();
  Signature call;
  {
    const WithoutTorchFunctions unseen;
    const nb::object traits = traits_of(model);
    call = signature_of(args, kwargs);
    if (has_grad) pass_ = {traits, describe(traits, args, kwargs, call)};
    call.layout = mixed(call.layout, facts_of(traits).number);
  }
  const bool is_in_training_mode = is_true(call_method<"is_in_training_mode">(model));
  call.layout = mixed(call.layout, (has_grad ? 2U : 0U) + (is_in_training_mode ? 1U : 0U));
  ++calls_;
  has_kept_graph_ = true;
  begin_call(std::move(call));
  meter_.watch_state.sequence_length = 0;
}

void TrainingWork::end_pass(bool succeeded) {
  std::optional<ModelPass> pass = std::exchange(pass_, std::nullopt);
  if (!succeeded) {
    --calls_ != 0 ? meter_.cancel_call() : start_over();
    return;
  }
  if (!pass) return;
  const auto& [traits, batch] = *pass;
  if (meter_.is_watching() && facts_of(traits).may_be_time_first)
    call_method<"learn_axes">(traits, batch.shape,
                              call_method<"first_sequence_length">(meter_.watch));
  samples_.passed(std::move(*pass));
}

void TrainingWork::begin_backward(bool create_graph) {
  has_trained_ = true;
  creates_graph_ = create_graph;
  trained_ = samples_.trained();
  if (!is_open_ && has_kept_graph_) {
    begin_call(signature_for(Call::after_update, meter_.last_key));
    has_kept_graph_ = false;
  } else if (!is_open_) {
    begins_early_ = true;
    flops_.missed_forward();
    return;
  }
  const std::int64_t nodes = autograd_nodes_made() - first_node_;
  std::vector<nb::object> models;
  for (const auto& [traits, batch] : trained_) {
    if (std::ranges::find(models, traits.ptr(), &nb::object::ptr) == models.end())
      models.push_back(traits);
  }
  Signature call = signature_for(Call::backward, create_graph ? 1 : 0);
  {
    const WithoutTorchFunctions unseen;
    for (const nb::object& traits : models) {
      // Freezing a weight mostly changes the graph's size, so only then are all of them read.
      ModelFacts& facts = facts_of(traits);
      if (std::exchange(facts.nodes, nodes) != nodes || !facts.flags.seem_unchanged())
        call_method<"read_weights">(traits);
      call.layout = mixed(call.layout, static_cast<Hash>(facts.trainable));
    }
  }
  flops_.begin_call(std::move(call), static_cast<Hash>(nodes));
}

void TrainingWork::end_backward() {
  if (creates_graph_) return;
  if (is_open_) {
    flops_.add(std::exchange(trained_, {}), calls_ == 1);
    has_ended_ = true;
  }
  calls_ = fetches_ = 0;
}

void TrainingWork::drop() {
  samples_.drop();
  has_kept_graph_ = false;
  start_over();
}

void TrainingWork::end_update() {
  // It may now train without its pipeline.
  if (!std::exchange(is_scheduled_, false) && is_open_ && samples_.is_in_pipeline)
    follow(nb::none());
  if (is_open_ && !has_ended_) flops_.add({}, false);
  start_over();
  flops_.end_update(samples_.take());
  if (begins_early_ && flops_.has_missed_forward) begin_call(signature_for(Call::update));
}

void TrainingWork::replayed(nb::handle graph, bool is_part) {
  if (inference_meter() != nullptr) {
    call_method<"replayed">(inference_, graph, is_part);
    return;
  }
  if (meter_.watch_state.suspensions > 0 || (is_part && !is_open_)) return;
  if (!is_part) {
    if (has_ended_) start_over();
    for (const nb::handle pass : attribute<"passes">(graph))
      samples_.passed(nb::cast<ModelPass>(pass));
    ++calls_;
    begin_call(signature_for(Call::graph));
  }
  call_method<"replayed">(flops_object_, graph);
}

void TrainingWork::begin_call(Signature call) {
  if (!std::exchange(is_open_, true)) first_node_ = autograd_nodes_made();
  flops_.begin_call(std::move(call));
}

void TrainingWork::start_over() {
  if (is_open_) flops_.start_over();
  is_open_ = has_ended_ = false;
  calls_ = 0;
}

}  // namespace stepwatch::python
