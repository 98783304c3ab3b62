#include "auto/work/update_flops.hpp"

#include <nanobind/stl/tuple.h>

#include "runtime/embedding.hpp"

namespace stepwatch::python {
namespace {

std::optional<Count> sum_of(const std::optional<Count>& one, const std::optional<Count>& other) {
  return one && other ? std::optional(one->plus(*other)) : std::nullopt;
}

}  // namespace

void UpdateFlops::begin_call(Signature call, Hash detail) {
  if (!is_given_) is_given_ = detail::has_own_flops(recorder_);
  if (is_given_ == false) {
    meter.begin_call(std::move(call), detail);
  } else if (wants_dtypes && !meter.is_watching()) {  // which no formula tells
    static_cast<void>(meter.start_watching());
  }
}

void UpdateFlops::add_replayed(std::optional<Count> count) { replayed_ = sum_of(replayed_, count); }

void UpdateFlops::missed_forward() {
  count_.reset();
  has_missed_forward = true;
}

void UpdateFlops::start_over() {
  meter.start_over();
  replayed_ = added_ = Count{};
}

void UpdateFlops::add_lengths(const Lengths& more) {
  lengths_.insert(lengths_.end(), more.begin(), more.end());
}

void UpdateFlops::add(const std::vector<ModelPass>& passes, bool is_one_call) {
  const std::optional<Count> replayed = std::exchange(replayed_, Count{});
  if (is_given_ == true) {
    meter.stop_watching();
    for (const auto& [model, batch] : passes) {
      if (!batch.lengths.empty() && is_true(call_method<"_is_given_model">(self(), model)))
        add_lengths(batch.lengths);
    }
    return;
  }
  meter.pause();
  std::optional<Count> count = sum_of(sum_of(meter.total, added_.times(-1)), replayed);
  added_ = meter.total.value_or(added_);
  has_unseen_graph = has_unseen_graph || !replayed;
  if (count && is_shared) count = nb::cast<Count>(call_method<"_own_flops">(self(), count));
  if (is_one_call && passes.size() == 1 && !passes.front().second.lengths.empty()) {
    const auto& [model, batch] = passes.front();
    if (is_true(call_method<"_suits_formula">(self(), model, batch, count, !lengths_.empty()))) {
      add_lengths(batch.lengths);
      return;
    }
  }
  count_ = sum_of(count_, count);
}

void UpdateFlops::record(const BatchAmounts& amounts) {
  Work work{
      .tokens = amounts.tokens, .padded_tokens = amounts.positions, .samples = amounts.samples};
  if (!count_) {
    stages_.work(kind_, {}, work);
    return;
  }
  const Count count = *count_;
  if (count.model == 0) {
    // A stage that only embeds still holds a device, which an MFU needs.
    if (is_shared && is_given_ != true && !attribute<"pipeline">(self()).is_none()) work.flops = 0;
    stages_.work(kind_, lengths_, work);
  } else if (!lengths_.empty()) {
    stages_.work(kind_, lengths_, work);
    stages_.work(kind_, {}, {.flops = count.model});
  } else {
    work.flops = count.model;
    if (count.recomputed != 0) work.hardware_flops = count.model + count.recomputed;
    stages_.work(kind_, {}, work);
  }
}

void UpdateFlops::end_update(BatchAmounts amounts) {
  if (count_ == Count{} && lengths_.empty() && !amounts.samples && !is_given_)
    return;  // a second optimizer's
  if (is_shared) {
    auto& [tokens, positions, samples] = amounts;
    std::tie(tokens, positions, samples, lengths_) =
        nb::cast<std::tuple<Amount, Amount, Amount, Lengths>>(
            call_method<"_own_amounts">(self(), tokens, positions, samples, lengths_));
  }
  record(amounts);
  if (is_given_ != true) {
    if (wants_note || !count_ || meter.watch_state.calls != 0) {
      wants_note = !count_;
      call_method<"_explain">(self(), count_, !lengths_.empty());
    }
    if (meter.end_update()) stages_.exclude_step();
  }
  wants_dtypes = false;
  if (meter.watch_state.has_dtypes()) call_method<"_follow_dtypes">(self());
  count_ = Count{};
  lengths_.clear();
  is_given_.reset();
}

}  // namespace stepwatch::python
