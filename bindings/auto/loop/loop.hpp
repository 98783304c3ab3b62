// One thread's way through a training loop: the program's calls in, sections and steps out.
//
// It knows no framework. An adapter reports that a call begins through a `begin_` method, which
// returns what reports its end. While the program does not train, its passes go to Python's
// `Inference`. The methods are in a file for each of the groups below.
#pragma once

#include <functional>
#include <string_view>

#include "auto/hooks.hpp"
#include "auto/loop/program.hpp"
#include "auto/loop/purposes.hpp"
#include "runtime/stages.hpp"

namespace stepwatch::python {

// Reports the end of a call. It takes the call's result, or failed_result().
using End = std::function<void(nb::handle)>;
// Says of a call's result that the call is not to be counted.
using ShouldCancel = std::function<bool(nb::handle)>;

inline bool has_failed(nb::handle result) { return result.is(failed_result()); }

// A callable gives the stream that a device's work now goes to. This one gives None.
nb::handle no_stream();

// The last thing that the loop did, which owns or names the time until the next.
struct After {
  std::string_view place{};
  std::string_view section{};
  bool is_outside = false;  // of the steps
};

namespace after {
inline constexpr After kSetUp{};
inline constexpr After kUnknownPasses{};
inline constexpr After kData{.place = "between data and forward"};
inline constexpr After kLastBatch{.place = "between data and forward"};
inline constexpr After kPossibleForward{.place = "between forward and backward"};
inline constexpr After kForward{.place = "between forward and backward"};
inline constexpr After kBackward{.place = "after backward"};
inline constexpr After kUpdate{.place = "after optimizer"};
inline constexpr After kRollout{.section = "rollout"};
inline constexpr After kEvalPass{.section = "eval", .is_outside = true};
inline constexpr After kEvaluation{.place = "after evaluation", .is_outside = true};
inline constexpr After kCheckpoint{.place = "after checkpoint", .is_outside = true};
}  // namespace after

// A model's call.
struct PassCall {
  PassModel model;
  nb::handle args;
  nb::handle kwargs;
};

// It is `busy` inside a section in which a model's call is no pass of its own.
class Loop : public CallGate {
 public:
  Loop(nb::object own_stages, nb::object program, nb::object counter, nb::object shape_of,
       nb::object on_step);

  // position.cpp: where the thread stands, and the calls that come beside the steps.

  [[nodiscard]] bool is_training() const { return has_trained || program_.optimizers.exist(); }
  [[nodiscard]] bool is_evaluating() const { return announced_ > 0 || is_after(after::kEvalPass); }
  // Whether a pass without gradients would now be one of inference.
  [[nodiscard]] bool infers() const { return !program_.trains() && announced_ == 0; }
  [[nodiscard]] std::int64_t steps_ended() const { return steps_; }

  // Before a pass.
  void follow(nb::object streams);
  // For a framework that says when it evaluates.
  End begin_evaluation();
  void end_evaluation();
  End begin_checkpoint();
  // Of a section that can come anywhere, and leaves the loop where it is.
  End begin_nested(std::string_view name, nb::handle streams, ShouldCancel should_cancel = {});
  // Of a call that waits for the device.
  End begin_sync();
  // Of a graph. No kernel runs meanwhile, and no event may go to its stream.
  End begin_capture();
  // Long after the loop's end, the time since its last section is not the loop's.
  void finish(bool long_after);
  // After an error in an adapter.
  void recover();

  // batches.cpp

  End begin_epoch(Key loader, bool has_grad, bool has_workers);
  // A loader stops its workers in the fetch at which it runs out.
  End begin_fetch(Key loader, bool has_grad, bool stops_workers,
                  std::optional<std::int64_t> batch_size);
  // Of a framework's training batch, from any iterable. A loader inside is still seen.
  End begin_announced_fetch();
  // Of a loader that the program has left before its end.
  End begin_stopping_workers();

  // passes.cpp

  // A model whose own call is not seen comes in parts, and owns the time between them.
  End begin_pass(const PassCall& pass, bool has_grad, bool is_later_part);
  // Whether nothing about this pass, or the last, speaks for training.
  [[nodiscard]] bool only_infers(const PassModel& model, bool has_grad) const;
  End begin_inference(const PassCall& pass, nb::handle runs_as, std::string_view phase);
  // Of sequences, in a program that trains.
  End begin_generation(nb::object length_of);
  // `then` names the section that `Stages::hand_over` begins.
  End begin_backward(bool create_graph, std::string_view then);
  // A later stage's step begins here, with the wait for its first input, and at no batch.
  End begin_schedule(nb::handle pipeline, bool trains);
  // Of a graph that holds a pass of `model`, a backward pass and the optimizers' steps. One that
  // holds only one of these is recorded as that call would be.
  End begin_replay(nb::handle model, bool has_grad, bool has_backward, std::vector<Key> optimizers);

  // updates.cpp: the calls of an optimizer, which end steps.

  // Updates nest, as when one optimizer wraps another.
  void begin_update(Key optimizer, bool has_closure);
  // It runs the forward and backward passes, beside the update.
  End begin_closure();
  void end_update(Key optimizer);
  // Of something that goes with the update, such as clipping.
  End begin_update_part(std::string_view name);
  // The step is over, though no update was seen to begin or end.
  void updated_unseen(bool since_last_section);

  auto references() {
    return std::array{&work, &inference, &stream, &program_object_, &shape_of_, &on_step_};
  }

  nb::object stages;
  nb::object work;
  nb::object inference = nb::none();
  nb::object stream;  // a callable, for the last model's device
  bool is_updating = false;
  bool has_trained = false;

 private:
  enum class Step : std::uint8_t {
    none,  // no batch or pass has begun one
    open,
    held,  // open, while something that is no part of it runs
  };

  [[nodiscard]] bool is_after(const After& last) const { return after_ == &last; }
  [[nodiscard]] bool is_inferring() const;
  void open_section(std::string_view name, nb::handle on_stream, std::string_view then = {});
  void begin(std::string_view name, nb::handle streams, std::string_view then = {});
  void end();
  End ending();
  void begin_outside_steps(std::string_view name, std::string_view place);
  void end_outside_steps(const After& last);
  End begin_in(const After& stretch, std::string_view name, nb::handle on_stream,
               ShouldCancel should_cancel = {});
  void end_or_cancel(const ShouldCancel& should_cancel, nb::handle result);
  void note_evaluation_loaders();
  void drop_evaluation_passes();
  void drop_passes();
  void leave_training(std::string_view place);
  void hold_open_step();
  void leave_out_of_steps();
  void name_gap(std::string_view place);
  void leave_gap();
  void decide(Purpose purpose);
  void return_to_training();
  void leave_inference(bool is_over = false);

  void tell_inference_of_fetch();
  void end_data_piece();
  void end_fetch(nb::handle batch);
  void open_with_batch();
  void run_out(bool counts);
  [[nodiscard]] bool is_for_eval(Key loader, bool has_grad) const;
  End begin_eval_fetch(ShouldCancel should_cancel);

  [[nodiscard]] InputShape input_shape(const PassCall& pass) const;
  bool is_inference(const PassModel& model, bool has_grad);
  [[nodiscard]] bool evaluates_with_gradients(const PassModel& model) const;
  Purpose purpose_of(const PassCall& pass);
  End begin_training_pass(const PassCall& pass);
  End begin_possible_training_pass(const PassCall& pass);
  void enter_step();
  End begin_forward(const PassCall& pass);
  End begin_eval_pass();
  End begin_rollout_pass(const PassCall& pass);
  End begin_unknown();
  void note_training();
  void end_backward();
  void end_replay(bool has_backward, const std::vector<Key>& optimizers);

  void replayed_update(Key optimizer);
  void finish_update(Key optimizer);
  void open_update();
  void pause_update();
  void hold_update(Key optimizer, bool complete);
  void count_step();
  void end_step_if_updated();
  void end_round();

  nb::object program_object_;
  nb::object shape_of_;
  nb::object on_step_;
  nb::object first_model_ = nb::none();  // of the open step
  detail::Stages& stages_;
  Program& program_;
  Purposes purposes_;
  const After* after_ = &after::kSetUp;
  Step step_ = Step::none;
  Keys round_;                // the optimizers that have stepped in this step
  std::vector<Key> loaders_;  // just fetched from, for a purpose not yet known
  std::optional<std::int64_t> batch_size_;
  std::int64_t steps_ = 0;  // that have ended
  std::size_t updates_ = 0;
  int announced_ = 0;  // evaluations that a framework has begun
  int update_depth_ = 0;
  std::int64_t syncs_ = 0;     // since the last pass or update
  int undifferentiated_ = 0;   // passes, before any backward pass
  bool is_mid_round_ = false;  // one optimizer has stepped, and another has yet to
  // The open step has only passes that no batch came before, though the last began with one.
  bool may_be_evaluation_ = false;
  bool has_batch_ = false;          // a batch has begun the open step, or else began the last
  bool has_gradients_ = false;      // the open step has more than passes without them
  bool has_eval_batch_ = false;     // fetched with gradients on, for the open evaluation
  bool has_hidden_passes_ = false;  // as in a compiled function
  bool is_in_schedule_ = false;     // of a pipeline, whose backward passes are all of one step
};

// Calls a callable for streams.
inline nb::object current_stream(nb::handle streams) {
  return streams.is(no_stream()) ? nb::none() : call(streams);
}

}  // namespace stepwatch::python
