// The calls of an optimizer, which end steps.
#include "auto/loop/loop.hpp"

namespace stepwatch::python {

void Loop::begin_update(Key optimizer, bool has_closure) {
  if (program_.has_inferred) leave_inference();
  if (++update_depth_ == 1 && round_.contains(optimizer)) end_round();
  if (!has_closure) open_update();
}

End Loop::begin_closure() {
  pause_update();
  return [this, depth = std::exchange(update_depth_, 0)](nb::handle result) {
    if (has_failed(result)) return;  // and so has the update
    update_depth_ = depth;
    open_update();
  };
}

void Loop::end_update(Key optimizer) {
  if (update_depth_ == 0) return;
  if (--update_depth_ != 0) return;
  pause_update();
  finish_update(optimizer);
}

// It ran in a graph, so it has no section.
void Loop::replayed_update(Key optimizer) {
  if (optimizer == kManualUpdate) {
    updated_unseen(false);
    return;
  }
  if (round_.contains(optimizer)) end_round();
  call_method<"end_update">(work);
  finish_update(optimizer);
}

void Loop::finish_update(Key optimizer) {
  has_trained = program_.has_trained = true;
  after_ = &after::kUpdate;
  round_.insert(optimizer);
  hold_update(optimizer, program_.optimizers.completes(round_, optimizer));
}

End Loop::begin_update_part(std::string_view name) {
  if (!has_trained || is_updating || announced_ != 0) return {};
  if (after_->is_outside || !after_->section.empty()) {
    return_to_training();
  } else if (has_hidden_passes_ && is_after(after::kData)) {
    stages_.claim("forward");
  } else {
    leave_gap();
  }
  begin("optimizer", no_stream());  // so that its device percentiles are those of the update
  open_section(name, name == "zero_grad" ? nb::none() : current_stream(stream));
  return [this](nb::handle /*result*/) {
    end();
    stages_.pause(true);
  };
}

void Loop::updated_unseen(bool since_last_section) {
  if (since_last_section) stages_.claim("optimizer");
  end_round();
  if (step_ == Step::none) return;
  hold_update(kManualUpdate, true);
  after_ = &after::kUpdate;
  end_round();
}

void Loop::open_update() {
  if (is_updating) return;
  if (is_after(after::kEvalPass) && has_trained) {  // it now trains in evaluation mode
    if (!program_.last_trained.is_none()) PassModel(program_.last_trained).note_trained_mode();
    program_.loaders.evaluated_on.clear();
    return_to_training();
  }
  leave_gap();
  stages_.finish_paused();
  call_method<"end_update">(work);
  open_section("optimizer", current_stream(stream));
  is_updating = true;
}

void Loop::pause_update() {
  if (std::exchange(is_updating, false)) stages_.pause(true);
}

void Loop::hold_update(Key optimizer, bool complete) {
  if (optimizer == kManualUpdate) call_method<"end_update">(work);
  stages_.hold_step(complete);
  step_ = Step::none;
  round_.insert(optimizer);
  ++updates_;
  syncs_ = 0;
  is_mid_round_ = true;
  may_be_evaluation_ = false;
  if (complete) {
    count_step();
    first_model_ = nb::none();
    if (updates_ > round_.size()) round_.clear();  // so the step is closed, and waits for no batch
  }
  call(on_step_);
}

void Loop::count_step() {
  if (std::exchange(is_mid_round_, false)) ++steps_;
  call_method<"end_step">(work);
}

// With no optimizer, gradients that are still there are being accumulated.
void Loop::end_step_if_updated() {
  if (!round_.contains(kManualUpdate)) return;
  const nb::object model = program_.last_trained;
  if (!model.is_none() && !is_true(call_method<"has_cleared_gradients">(model))) return;
  round_.clear();
  count_step();
  first_model_ = nb::none();
  stages_.commit_step();
}

void Loop::end_round() {
  if (round_.size() == 1 && round_.contains(kManualUpdate) && is_after(after::kBackward)) {
    end_step_if_updated();
  } else if (!round_.empty()) {
    round_.clear();
    program_.optimizers.forget_idle();
    stages_.commit_step();
    count_step();
    if (step_ == Step::none) first_model_ = nb::none();
  }
}

}  // namespace stepwatch::python
