// Counts the samples, tokens and FLOPs of one thread's training, from the calls of its loop.
//
// Python's `WorkCounter` derives from it. That adds inference and graph capture, and is asked by
// name what a model is and what its inputs hold.
#pragma once

#include "auto/work/update_flops.hpp"

namespace stepwatch::python {

class TrainingWork {
 public:
  TrainingWork(nb::object flops, nb::object inference, nb::object rows_of);

  void suspend() const;
  void resume() const;
  // `batch_size` is the loader's, if it has one.
  void fetched(nb::handle batch, Number batch_size);
  void begin_schedule(nb::handle pipeline);
  void begin_pass(nb::handle model, nb::handle args, nb::handle kwargs);
  void end_pass(bool succeeded);
  void begin_backward(bool create_graph);
  void end_backward();
  void drop();
  void end_update();
  void end_step() { samples_.end_step(); }
  // The graph is part of a call that is seen, or else it stands for passes of its own.
  void replayed(nb::handle graph, bool is_part);
  // Forgets the calls since the last backward pass or update.
  void start_over();
  [[nodiscard]] bool is_open() const { return is_open_; }

  auto references() { return std::array{&inference_, &last_model_, &last_traits_}; }

 private:
  // The kinds of call that have no layout of their own.
  enum class Call : std::uint8_t { after_update, backward, update, graph };

  static Signature signature_for(Call kind, Hash detail = 0);
  [[nodiscard]] nb::object self() const { return nb::find(*this); }
  [[nodiscard]] const FlopsMeter* inference_meter() const;
  nb::object traits_of(nb::handle model);
  [[nodiscard]] Batch describe(nb::handle traits, nb::handle args, nb::handle kwargs,
                               const Signature& call) const;
  void follow(nb::handle pipeline);
  void continue_or_start_over();
  void begin_call(Signature call);

  nb::object flops_object_;
  nb::object inference_;
  nb::object rows_of_;
  nb::object last_model_ = nb::none();
  nb::object last_traits_ = nb::none();
  UpdateFlops& flops_;
  FlopsMeter& meter_;
  Samples samples_;
  std::optional<ModelPass> pass_;
  std::vector<ModelPass> trained_;  // in the open backward pass
  std::int64_t calls_ = 0;          // of models, since the last backward pass
  std::int64_t fetches_ = 0;        // likewise
  std::int64_t first_node_ = 0;     // of autograd's graph
  bool has_ended_ = false;          // the last thing was a backward pass
  bool has_trained_ = false;        // and so will not infer
  bool creates_graph_ = false;
  // A backward pass may come after an update, through a graph that was seen before it.
  bool has_kept_graph_ = false;
  // Matrix products may run before any model's call is seen, as in a compiled function. Counting
  // then begins at the batch, or with no loader at the end of the last update.
  bool begins_early_ = true;
  bool is_open_ = false;       // counting has begun since the last backward pass or update
  bool is_scheduled_ = false;  // a pipeline's schedule has begun since the last update
};

}  // namespace stepwatch::python
