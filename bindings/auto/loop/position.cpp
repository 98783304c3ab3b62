// Where a thread stands in its loop, and so which step, section or place owns the passing time.
#include "auto/loop/loop.hpp"

namespace stepwatch::python {
namespace {

constexpr std::int64_t kMostTimedSyncs = 64;  // after each pass or update

std::string_view section_for(Purpose purpose) {
  if (purpose == Purpose::rollout) return "rollout";
  return purpose == Purpose::generation ? "generate" : "eval";
}

}  // namespace

nb::handle no_stream() {
  static const nb::handle streams = nb::cpp_function([] {}).release();
  return streams;
}

Loop::Loop(nb::object own_stages, nb::object program, nb::object counter, nb::object shape_of,
           nb::object on_step)
    : stages(std::move(own_stages)),
      work(std::move(counter)),
      stream(nb::borrow(no_stream())),
      program_object_(std::move(program)),
      shape_of_(std::move(shape_of)),
      on_step_(std::move(on_step)),
      stages_(nb::cast<detail::Stages&>(stages)),
      program_(nb::cast<Program&>(program_object_)),
      purposes_(program_.loaders) {}

void Loop::follow(nb::object streams) {
  stream = std::move(streams);
  syncs_ = 0;
}

bool Loop::is_inferring() const {
  return program_.has_inferred && is_set<"is_under_way">(inference);
}

// Sections

void Loop::open_section(std::string_view name, nb::handle on_stream, std::string_view then) {
  stages_.begin(name, on_stream.is_none() ? nullptr : nb::cast<const Stream*>(on_stream), then);
}

void Loop::begin(std::string_view name, nb::handle streams, std::string_view then) {
  const nb::object on_stream = current_stream(streams);
  if (is_updating) {  // the update raised, and so never reported its end
    is_updating = false;
    update_depth_ = 0;
    stages_.end();
  }
  open_section(name, on_stream, then);
  busy = true;
}

void Loop::end() {
  busy = false;
  stages_.end();
}

End Loop::ending() {
  return [this](nb::handle /*result*/) { end(); };
}

void Loop::end_or_cancel(const ShouldCancel& should_cancel, nb::handle result) {
  should_cancel&& should_cancel(result) ? stages_.cancel() : stages_.end();
}

// Beside the steps

End Loop::begin_evaluation() {
  begin_outside_steps("eval", "before evaluation");
  busy = false;
  ++announced_;
  return [this](nb::handle /*result*/) { end_evaluation(); };
}

void Loop::end_evaluation() {
  if (announced_ == 0) return;
  --announced_;
  end_outside_steps(after::kEvaluation);
}

End Loop::begin_checkpoint() {
  begin_outside_steps("checkpoint", "before checkpoint");
  return [this](nb::handle /*result*/) { end_outside_steps(after::kCheckpoint); };
}

End Loop::begin_nested(std::string_view name, nb::handle streams, ShouldCancel should_cancel) {
  const nb::object on_stream = current_stream(streams);
  const bool was_busy = busy;
  if (!was_busy && !is_updating && announced_ == 0) {
    if (!after_->section.empty())
      return begin_in(*after_, name, on_stream, std::move(should_cancel));
    leave_gap();
  }
  open_section(name, on_stream);
  busy = true;
  const bool reads_output = name == "sync" && !on_stream.is_none();
  return [this, was_busy, reads_output, cancels = std::move(should_cancel)](nb::handle result) {
    busy = was_busy;
    end_or_cancel(cancels, result);
    if (is_inferring()) call_method<"end_nested">(inference, reads_output);
  };
}

End Loop::begin_sync() {
  if (is_after(after::kUnknownPasses)) return {};  // whose time is claimed in one piece
  return begin_nested("sync", ++syncs_ <= kMostTimedSyncs ? nb::handle(stream) : no_stream());
}

End Loop::begin_capture() {
  const bool was_busy = busy;
  const End end_section = begin_nested("graph_capture", no_stream());
  const nb::object streams = std::exchange(stream, nb::borrow(no_stream()));
  busy = was_busy;  // its passes are still to be seen
  stages_.exclude_step();
  return [this, streams, end_section](nb::handle result) {
    stream = streams;
    end_section(result);
  };
}

void Loop::begin_outside_steps(std::string_view name, std::string_view place) {
  if (program_.has_inferred) leave_inference(name == "eval");
  if (announced_ == 0) {
    leave_training(place);
    hold_open_step();
  }
  begin(name, no_stream());
  call_method<"suspend">(work);
}

void Loop::end_outside_steps(const After& last) {
  call_method<"resume">(work);
  end();
  if (announced_ == 0) {
    after_ = &last;
    leave_out_of_steps();
  }
  if (is_inferring()) call_method<"end_nested">(inference);
}

// Begins a section inside an evaluation or a rollout, which own the time between their sections.
End Loop::begin_in(const After& stretch, std::string_view name, nb::handle on_stream,
                   ShouldCancel should_cancel) {
  const bool evaluates = &stretch == &after::kEvalPass;
  if (announced_ == 0) {
    if (is_after(stretch)) {
      stages_.claim(stretch.section);
    } else if (evaluates) {
      leave_training("before evaluation");
    }
    begin(stretch.section, no_stream());
  }
  if (evaluates) call_method<"suspend">(work);
  open_section(name, on_stream);
  busy = true;
  return [this, last = &stretch, evaluates, cancels = std::move(should_cancel)](nb::handle result) {
    end_or_cancel(cancels, result);
    busy = false;
    if (evaluates) call_method<"resume">(work);
    if (announced_ != 0) return;
    stages_.pause(false);
    after_ = last;
    if (last->is_outside) leave_out_of_steps();
  };
}

void Loop::note_evaluation_loaders() {
  program_.loaders.evaluated_on.insert(loaders_.begin(), loaders_.end());
}

// No backward pass has followed them, so they were an evaluation with gradients on.
void Loop::drop_evaluation_passes() {
  may_be_evaluation_ = false;
  note_evaluation_loaders();
  drop_passes();
  after_ = &after::kEvalPass;
}

void Loop::drop_passes() {
  step_ = Step::none;
  call_method<"drop">(work);
  first_model_ = nb::none();
}

void Loop::leave_training(std::string_view place) {
  if (may_be_evaluation_) drop_evaluation_passes();
  if (is_after(after::kUnknownPasses)) {
    decide(Purpose::evaluation);
  } else if (step_ == Step::none && (is_after(after::kUpdate) || is_after(after::kLastBatch) ||
                                     is_after(after::kBackward))) {
    name_gap(place);
  } else {
    leave_gap();
  }
  stages_.finish_paused();
  if (step_ == Step::none) end_round();
}

void Loop::hold_open_step() {
  if (step_ != Step::open || !has_trained || announced_ != 0) return;
  leave_gap();
  stages_.hold_step(false);
  step_ = Step::held;
}

void Loop::leave_out_of_steps() {
  if (!has_trained) {
    step_ = Step::none;
  } else if (step_ != Step::open) {
    stages_.skip_time();
  }
}

// The time between sections

void Loop::name_gap(std::string_view place) {
  if (is_training()) stages_.name_gap(place);
}

void Loop::leave_gap() {
  if (is_inferring()) {
    call_method<"begin_nested">(inference);
  } else if (!after_->place.empty()) {
    name_gap(after_->place);
  } else if (!after_->section.empty()) {
    stages_.claim(after_->section);
    stages_.finish_paused();
  }
}

void Loop::decide(Purpose purpose) {
  stages_.claim(section_for(purpose));
  stages_.finish_paused();
  after_ = &after::kSetUp;
  if (purpose != Purpose::evaluation) step_ = Step::open;
}

// Before a batch or pass that may begin a step.
void Loop::return_to_training() {
  const After& last = *after_;
  if (&last == &after::kUnknownPasses) decide(Purpose::evaluation);
  const bool is_set_up = !has_trained && step_ == Step::none && &last != &after::kRollout;
  if (!last.section.empty() || !is_set_up) leave_gap();
  if (is_set_up) {
    stages_.finish_paused();
    stages_.skip_time();
    drop_passes();
  } else if (last.is_outside && step_ != Step::open) {
    stages_.skip_time();
  }
  if (step_ == Step::held) step_ = Step::open;
  if (is_set_up || last.is_outside || !last.section.empty()) after_ = &after::kData;
}

// Once a program trains, what seemed to be steps of inference was its set-up.
void Loop::leave_inference(bool is_over) {
  if (is_over || program_.trains()) call_method<"finish">(inference);
  if (program_.trains() && program_.has_inferred) {
    program_.has_inferred = false;
    stages_.forget_steps();
    call_method<"end_inference">(program_object_);
  }
}

// The end of the loop

void Loop::finish(bool long_after) {
  call_method<"finish">(inference);
  if (is_after(after::kUnknownPasses)) {
    decide(Purpose::evaluation);
  } else if (is_after(after::kEvalPass) && !long_after) {
    leave_gap();
  }
  stages_.finish_paused();
  if (!round_.empty()) {
    round_.clear();
    stages_.commit_step();
  }
  call_method<"close">(work);
}

void Loop::recover() {
  while (stages_.depth() != 0) stages_.cancel();
  call_method<"recover">(inference);
  busy = is_updating = false;
  update_depth_ = announced_ = 0;
}

}  // namespace stepwatch::python
