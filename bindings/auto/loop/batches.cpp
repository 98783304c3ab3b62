// A loader's batches, which begin steps or feed an evaluation.
#include "auto/loop/loop.hpp"

namespace stepwatch::python {
namespace {

// Of a fetch that has raised, while its error is being handled.
bool has_run_out() {
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_GetExcInfo(&type, &value, &traceback);
  const bool is_end = value == nullptr || value == Py_None ||
                      PyErr_GivenExceptionMatches(value, PyExc_StopIteration) != 0;
  for (PyObject* each : {type, value, traceback}) Py_XDECREF(each);
  return is_end;
}

}  // namespace

End Loop::begin_epoch(Key loader, bool has_grad, bool has_workers) {
  if (program_.has_inferred) tell_inference_of_fetch();
  if (may_be_evaluation_) drop_evaluation_passes();
  if (!is_after(after::kData)) loaders_.clear();
  if (is_for_eval(loader, has_grad))
    return begin_eval_fetch([has_workers](nb::handle /*iterator*/) { return !has_workers; });
  end_round();
  const bool is_after_step = is_after(after::kUpdate) || is_after(after::kLastBatch);
  if (is_after_step && step_ == Step::none && has_trained) {
    name_gap("between epochs");
    stages_.skip_time();
  } else if (has_trained || !first_model_.is_none() || program_.last_trained.is_none()) {
    if (!has_trained) step_ = is_after(after::kRollout) ? Step::open : Step::none;
    return_to_training();  // which a thread that only loads data never does
  }
  begin("data", no_stream());
  // Starting workers is part of the first wait.
  return [this](nb::handle /*iterator*/) { end_data_piece(); };
}

End Loop::begin_fetch(Key loader, bool has_grad, bool stops_workers,
                      std::optional<std::int64_t> batch_size) {
  if (program_.has_inferred) tell_inference_of_fetch();
  if (may_be_evaluation_ && program_.loaders.trained_on.contains(loader)) drop_evaluation_passes();
  if (is_for_eval(loader, has_grad)) {
    has_eval_batch_ = has_grad && program_.loaders.feed_training;
    return begin_eval_fetch(
        [stops_workers](nb::handle batch) { return has_failed(batch) && !stops_workers; });
  }
  if (!is_after(after::kData)) loaders_.clear();
  end_round();
  if (after_->is_outside || !after_->section.empty()) {
    has_eval_batch_ = false;
    return_to_training();
  } else if (!is_after(after::kData)) {
    leave_gap();
  }
  begin("data", no_stream());
  if (std::ranges::find(loaders_, loader) == loaders_.end()) loaders_.push_back(loader);
  batch_size_ = batch_size;
  call_method<"suspend">(work);
  return [this, stops_workers](nb::handle batch) {
    if (!has_failed(batch)) {
      end_fetch(batch);
      return;
    }
    run_out(stops_workers || !has_run_out());
    // The workers' shutdown is a wait of the next step.
    if (stops_workers && has_trained && step_ == Step::none) stages_.hold_step(false);
  };
}

End Loop::begin_announced_fetch() {
  leave_inference(true);
  if (!is_after(after::kData)) {
    end_round();
    return_to_training();
  }
  begin("data", no_stream());
  busy = false;
  return [this](nb::handle batch) {
    if (has_failed(batch)) {
      stages_.cancel();
      after_ = &after::kLastBatch;
      return;
    }
    end_data_piece();
    stages_.finish_paused();
    open_with_batch();
  };
}

End Loop::begin_stopping_workers() {
  return is_evaluating() ? begin_eval_fetch({}) : begin_nested("data", no_stream());
}

void Loop::tell_inference_of_fetch() {
  leave_inference();
  if (is_inferring()) call_method<"begin_fetch">(inference);
}

void Loop::end_data_piece() {
  busy = false;
  stages_.pause(false);
  after_ = &after::kData;
}

void Loop::end_fetch(nb::handle batch) {
  call_method<"resume">(work);
  if (is_after(after::kForward)) {  // the next step's batch, fetched early
    end();
  } else {
    end_data_piece();
    stages_.finish_paused();
  }
  const Keys& trained_on = program_.loaders.trained_on;
  if (trained_on.empty() ||
      std::ranges::any_of(loaders_, [&](Key each) { return trained_on.contains(each); })) {
    open_with_batch();
  }
  call_method<"fetched">(work, batch, batch_size_);
}

void Loop::open_with_batch() {
  if (step_ == Step::none) {
    if (!has_trained) purposes_.forget_early_passes();
    has_batch_ = true;
    has_gradients_ = false;
  }
  step_ = Step::open;
}

// The fetch that finds a loader empty counts only if it did more than that.
void Loop::run_out(bool counts) {
  call_method<"resume">(work);
  busy = false;
  counts ? stages_.end() : stages_.cancel();
  if (!may_be_evaluation_) loaders_.clear();
  if (!is_after(after::kForward)) after_ = &after::kLastBatch;
}

bool Loop::is_for_eval(Key loader, bool has_grad) const {
  if (announced_ != 0) return true;
  const Loaders& loaders = program_.loaders;
  if (!has_trained) return loaders.evaluated_on.contains(loader) && is_after(after::kEvalPass);
  if (!has_grad) return true;
  if (loaders.trained_on.contains(loader)) return false;
  return loaders.evaluated_on.contains(loader) ||
         (!program_.last_trained.is_none() && PassModel(program_.last_trained).has_left_training());
}

End Loop::begin_eval_fetch(ShouldCancel should_cancel) {
  if (step_ == Step::none) loaders_.clear();
  hold_open_step();
  return begin_in(after::kEvalPass, "data", nb::none(), std::move(should_cancel));
}

}  // namespace stepwatch::python
