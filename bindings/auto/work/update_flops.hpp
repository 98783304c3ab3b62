// Adds up an update's FLOPs, by formula or by count, and gives its work to the recorder.
//
// Python's `Flops` derives from it. That knows the models, and is asked by name for what only it
// can tell.
#pragma once

#include "auto/work/flops_meter.hpp"
#include "auto/work/samples.hpp"
#include "runtime/stages.hpp"

namespace stepwatch::python {

class UpdateFlops {
 public:
  UpdateFlops(detail::RecorderBase& recorder, detail::Stages& stages, Pass kind, nb::object watch)
      : meter(std::move(watch)), recorder_(recorder), stages_(stages), kind_(kind) {}

  void begin_call(Signature call, Hash detail = 0);
  // Of a graph, whose operators no watch sees again. Its count is absent if it was never watched.
  void add_replayed(std::optional<Count> count);
  void missed_forward();
  void start_over();
  // What has run since the last time, which ends in the backward pass of `passes`.
  void add(const std::vector<ModelPass>& passes, bool is_one_call);
  void end_update(BatchAmounts amounts);

  FlopsMeter meter;
  bool is_shared = false;  // other ranks work on this one's batch
  bool wants_dtypes = true;
  bool wants_note = false;  // on what the count leaves out, at the end of the update
  bool has_missed_forward = false;
  bool has_unseen_graph = false;

 private:
  [[nodiscard]] nb::object self() const { return nb::find(*this); }
  void add_lengths(const Lengths& more);
  void record(const BatchAmounts& amounts);

  detail::RecorderBase& recorder_;
  detail::Stages& stages_;
  Pass kind_;
  std::optional<bool> is_given_;          // by the program; asked once in each update
  Lengths lengths_;                       // of this update's sequences that the formula counts
  std::optional<Count> count_ = Count{};  // of the rest
  Count added_;                           // the part of the meter's total that is in one of those
  std::optional<Count> replayed_ = Count{};
};

}  // namespace stepwatch::python
