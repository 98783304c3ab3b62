// The passes of models, forward and backward, and the schedules and graphs that hold them.
#include "auto/loop/loop.hpp"

namespace stepwatch::python {
namespace {

// Passes in training mode, with gradients and no optimizer, after which no backward pass is
// awaited.
constexpr int kMostUndifferentiated = 3;

}  // namespace

End Loop::begin_pass(const PassCall& pass, bool has_grad, bool is_later_part) {
  if (infers() && is_inference(pass.model, has_grad)) return begin_inference(pass, nb::none(), "");
  if (program_.has_inferred) leave_inference(true);
  if (announced_ != 0 || (has_grad && evaluates_with_gradients(pass.model)))
    return begin_eval_pass();
  if (is_later_part && (is_after(after::kForward) || is_after(after::kPossibleForward))) {
    stages_.claim("forward");
    after_ = &after::kForward;
  }
  if (has_grad) return begin_training_pass(pass);
  if (!is_training()) {
    begin("forward", stream);
    return ending();
  }
  switch (purpose_of(pass)) {
    case Purpose::evaluation:
      return begin_eval_pass();
    case Purpose::unknown:
      return begin_unknown();
    case Purpose::rollout:
      return begin_rollout_pass(pass);
    default:
      return begin_forward(pass);
  }
}

bool Loop::only_infers(const PassModel& model, bool has_grad) const {
  if (!infers() || is_after(after::kPossibleForward)) return false;
  return !has_grad || !model.is_in_training_mode();
}

// With no optimizer a program may still train, which only its backward pass will show.
bool Loop::is_inference(const PassModel& model, bool has_grad) {
  if (undifferentiated_ > kMostUndifferentiated) return true;
  if (has_grad && model.is_in_training_mode()) {
    ++undifferentiated_;
  } else if (is_after(after::kPossibleForward) && !model.object().is(program_.last_trained)) {
    undifferentiated_ += (kMostUndifferentiated / 2) + 1;  // it may be a teacher's
  } else {
    return true;
  }
  return undifferentiated_ > kMostUndifferentiated;
}

End Loop::begin_inference(const PassCall& pass, nb::handle runs_as, std::string_view phase) {
  if (!first_model_.is_none()) {  // a pass that was taken for training
    stages_.finish_paused();
    stages_.skip_time();
  }
  after_ = &after::kSetUp;
  first_model_ = nb::none();
  const nb::object& model = pass.model.object();
  const nb::object end_pass = call_method<"begin_model">(inference, model, runs_as, phase);
  call_method<"begin_inference">(work, model, pass.args, pass.kwargs);
  return [end_pass](nb::handle output) { call(end_pass, output); };
}

InputShape Loop::input_shape(const PassCall& pass) const {
  const nb::object sizes = call(shape_of_, pass.args, pass.kwargs);
  const std::size_t axes = nb::len(sizes);
  if (axes < 2) return {.rows = static_cast<std::int64_t>(axes), .length = {}};
  InputShape shape;
  nb::try_cast(nb::object(sizes[0]), shape.rows);
  nb::try_cast(nb::object(sizes[1]), shape.length);  // a jagged tensor's is no number
  return shape;
}

// In a step that has its batch, evaluation mode is training too, as for an attack.
bool Loop::evaluates_with_gradients(const PassModel& model) const {
  if (is_after(after::kEvalPass) && has_eval_batch_) return true;
  return (step_ != Step::open || !has_batch_) && model.has_left_training();
}

Purpose Loop::purpose_of(const PassCall& pass) {
  if (is_after(after::kEvalPass)) return Purpose::evaluation;
  if (is_after(after::kUnknownPasses)) return Purpose::unknown;
  if (is_after(after::kRollout))
    return purposes_.ends_rollout(input_shape(pass)) ? Purpose::forward : Purpose::rollout;
  const bool is_first = step_ == Step::none;
  if (is_first && !is_after(after::kData)) {
    if (purposes_.begins_rollout(pass.model, input_shape(pass))) return Purpose::rollout;
  } else if (is_after(after::kForward) && has_gradients_) {
    return Purpose::forward;
  }
  const bool is_between_updates = is_mid_round_ && program_.optimizers.exist();
  if (is_between_updates || (!is_first && (has_batch_ || has_gradients_)))
    return purposes_.of_pass_in_step(pass.model, steps_);
  const Purpose purpose = purposes_.of_pass_between_steps(pass.model, steps_, is_first);
  // The passes so far were such as a frozen encoder's, before the model that is evaluated.
  if (purpose == Purpose::evaluation && step_ == Step::open) drop_passes();
  return purpose;
}

End Loop::begin_training_pass(const PassCall& pass) {
  if (!program_.optimizers.exist()) {
    if (!has_trained) return begin_possible_training_pass(pass);
    end_step_if_updated();
  } else if (is_after(after::kPossibleForward)) {
    step_ = Step::none;
  }
  if (purposes_.wants_training_shape()) {
    const Purpose purpose = purposes_.learn(input_shape(pass));
    if (is_after(after::kUnknownPasses)) decide(purpose);
  }
  const PassModel& model = pass.model;
  if (!model.has_left_training()) model.note_trained_mode();
  program_.last_trained = model.object();
  if (step_ == Step::none && has_batch_ && !is_mid_round_) may_be_evaluation_ = has_trained;
  End end_pass = begin_forward(pass);
  has_gradients_ = true;
  if (!has_trained && is_set<"trained_mode">(model.object())) stages_.begin_training();
  return end_pass;
}

// With no optimizer, only a backward pass will show that this is training.
End Loop::begin_possible_training_pass(const PassCall& pass) {
  if (!pass.model.is_in_training_mode()) {
    after_ = &after::kSetUp;
    begin("forward", stream);
    return ending();
  }
  if (!first_model_.is_none() && !is_after(after::kForward)) step_ = Step::none;
  program_.last_trained = pass.model.object();
  return [this, end_forward = begin_forward(pass)](nb::handle output) {
    end_forward(output);
    after_ = &after::kPossibleForward;
  };
}

void Loop::enter_step() {
  if (step_ == Step::open && !after_->is_outside) {
    leave_gap();
  } else {
    if (step_ == Step::none && !is_mid_round_ && !may_be_evaluation_)
      has_batch_ = has_gradients_ = false;
    has_eval_batch_ = false;
    return_to_training();
  }
  step_ = Step::open;
}

End Loop::begin_forward(const PassCall& pass) {
  const nb::object& model = pass.model.object();
  enter_step();
  begin("forward", stream);
  if (first_model_.is_none()) {
    first_model_ = model;
  } else if (!first_model_.is(model) && PassModel(first_model_).name() != pass.model.name()) {
    program_.has_several_models = true;
  }
  const bool is_named = program_.has_several_models;
  if (is_named) open_section(pass.model.name(), current_stream(stream));
  call_method<"begin_pass">(work, model, pass.args, pass.kwargs);
  return [this, is_named](nb::handle output) {
    if (is_named) stages_.end();
    call_method<"end_pass">(work, !has_failed(output));
    busy = false;
    stages_.pause(false);
    after_ = &after::kForward;
  };
}

// A backward pass may still follow, as with pseudo-labels, and then that counts.
End Loop::begin_eval_pass() {
  note_evaluation_loaders();
  return begin_in(after::kEvalPass, "forward", current_stream(stream));
}

End Loop::begin_rollout_pass(const PassCall& pass) {
  if (!is_after(after::kRollout)) {
    has_batch_ = false;
    end_round();
    return_to_training();
  }
  const End end_section = begin_in(after::kRollout, "forward", current_stream(stream));
  call_method<"begin_pass">(work, pass.model.object(), pass.args, pass.kwargs);
  return [this, end_section](nb::handle output) {
    call_method<"end_pass">(work, !has_failed(output));
    end_section(output);
  };
}

// Nothing is recorded until decide() takes all of the time.
End Loop::begin_unknown() {
  if (!is_after(after::kUnknownPasses)) {
    return_to_training();
    after_ = &after::kUnknownPasses;
  }
  busy = true;
  return [this](nb::handle /*output*/) { busy = false; };
}

End Loop::begin_generation(nb::object length_of) {
  leave_inference();
  const bool feeds_eval = program_.loaders.feed_training || !purposes_.trains_on_generations();
  if (announced_ != 0 || (is_after(after::kEvalPass) && feeds_eval))
    return begin_in(after::kEvalPass, "generate", current_stream(stream));
  if ((step_ == Step::open && !after_->is_outside) || purposes_.trains_on_generations()) {
    end_round();
    return_to_training();
    step_ = Step::open;
    begin("generate", stream);
    call_method<"suspend">(work);
    return [this](nb::handle /*sequences*/) {
      call_method<"resume">(work);
      call_method<"generated">(work);
      end();
      after_ = &after::kForward;
      has_gradients_ = true;
    };
  }
  const End end_section = has_trained || is_after(after::kEvalPass)
                              ? begin_in(after::kEvalPass, "generate", current_stream(stream))
                              : begin_unknown();
  return [this, end_section, length_of = std::move(length_of)](nb::handle sequences) {
    end_section(sequences);
    if (!has_failed(sequences))
      purposes_.generated(nb::cast<std::int64_t>(call(length_of, sequences)));
  };
}

// Backward passes

End Loop::begin_backward(bool create_graph, std::string_view then) {
  if (program_.has_inferred && announced_ == 0) {
    program_.has_trained = true;
    leave_inference();
  }
  if (is_evaluating()) {  // as when a model gives forces
    if (announced_ != 0 || create_graph || !has_hidden_passes_)
      return begin_in(after::kEvalPass, "backward", current_stream(stream));
    return_to_training();
  }
  if (first_model_.is_none() && !is_after(after::kSetUp)) {
    stages_.claim("forward");  // no model's call was seen
  } else if (step_ != Step::open) {
    return_to_training();
  }
  has_hidden_passes_ = first_model_.is_none();
  has_trained = true;
  leave_gap();
  note_training();
  begin("backward", stream, then);
  call_method<"begin_backward">(work, create_graph);
  return [this, create_graph](nb::handle result) {
    call_method<"end_backward">(work);
    end();
    // A penalty on gradients that have a graph is part of the loss.
    after_ = create_graph ? &after::kForward : &after::kBackward;
    if (!create_graph && !has_failed(result)) end_backward();
  };
}

void Loop::note_training() {
  has_trained = program_.has_trained = has_gradients_ = true;
  may_be_evaluation_ = false;
  step_ = Step::open;
  if (!loaders_.empty()) {
    program_.loaders.trained_on.insert(loaders_.begin(), loaders_.end());
    program_.loaders.feed_training = true;
    loaders_.clear();
  }
  stages_.finish_paused();
}

// With no optimizer, the program may update its weights itself.
void Loop::end_backward() {
  if (program_.optimizers.exist() || is_in_schedule_) return;
  if (program_.last_trained.is_none()) {
    updated_unseen(false);
    return;
  }
  call_method<"note_gradients">(program_.last_trained);
  hold_update(kManualUpdate, false);
}

// Pipelines and graphs

End Loop::begin_schedule(nb::handle pipeline, bool trains) {
  if (!trains && !infers()) return begin_evaluation();
  if (trains) {
    program_.has_trained = true;
    leave_inference(true);
    end_round();
    enter_step();
    has_trained = is_in_schedule_ = true;
  }
  call_method<"begin_schedule">(work, pipeline);
  if (!trains) return {};
  return [this](nb::handle result) {
    is_in_schedule_ = false;
    if (!program_.optimizers.exist() && !has_failed(result)) updated_unseen(false);
  };
}

End Loop::begin_replay(nb::handle model, bool has_grad, bool has_backward,
                       std::vector<Key> optimizers) {
  const bool has_pass = !model.is_none();
  if (!has_backward && optimizers.empty()) {
    if (!has_pass) return begin_nested("graph_replay", stream);
    return begin_pass({PassModel(model), nb::tuple(), nb::dict()}, has_grad, false);
  }
  if (!has_pass && optimizers.empty() && is_after(after::kForward))
    return begin_backward(false, "");
  program_.has_trained = true;
  leave_inference();
  enter_step();
  if (has_backward) note_training();
  if (has_pass) {
    program_.last_trained = nb::borrow(model);
    if (first_model_.is_none()) first_model_ = nb::borrow(model);
  }
  begin(has_backward || has_pass ? "graph_replay" : "optimizer", stream);
  // A replay does not show that it clears gradients.
  if (optimizers.empty() && !program_.optimizers.exist()) optimizers.push_back(kManualUpdate);
  return [this, has_backward, optimizers = std::move(optimizers)](nb::handle result) {
    has_failed(result) ? end() : end_replay(has_backward, optimizers);
  };
}

void Loop::end_replay(bool has_backward, const std::vector<Key>& optimizers) {
  if (has_backward) {
    call_method<"begin_backward">(work, false);
    call_method<"end_backward">(work);
    after_ = &after::kBackward;
  }
  end();
  for (const Key optimizer : optimizers) replayed_update(optimizer);
}

}  // namespace stepwatch::python
