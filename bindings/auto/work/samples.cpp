#include "auto/work/samples.hpp"

#include <numeric>
#include <set>

#include "auto/work/model_facts.hpp"

namespace stepwatch::python {
namespace {

constexpr std::size_t kMostPassesBeforeBackward = 1U << 12U;

}  // namespace

void Samples::fetched(Number rows, Number batch_size) {
  // Its collator makes several rows of each sample, as for DPO.
  if (batch_size && *batch_size > 1 && rows && *rows != 0 && *rows % *batch_size == 0)
    rows = batch_size;
  last_rows_ = rows;
  unspent_rows_ = rows ? Number(unspent_rows_.value_or(0) + *rows) : std::nullopt;
}

void Samples::passed(ModelPass pass) {
  if (passes_.size() < kMostPassesBeforeBackward) passes_.push_back(std::move(pass));
}

void Samples::drop() {
  passes_.clear();
  unspent_rows_ = last_rows_ = std::nullopt;
}

std::vector<ModelPass> Samples::trained() {
  std::vector<ModelPass> passes = std::exchange(passes_, {});
  ++backward_passes_;
  if (passes.empty() && last_rows_) rows_.push_back(*last_rows_);
  last_rows_.reset();
  std::set<std::uintptr_t> seen;
  for (const auto& [model, batch] : passes) {
    add_rows(model, batch);
    if (!batch.positions) continue;
    add_tokens(model, batch,
               std::ranges::none_of(batch.ids, [&](auto id) { return seen.contains(id); }));
    seen.insert(batch.ids.begin(), batch.ids.end());
  }
  return passes;
}

void Samples::add_rows(nb::handle model, const Batch& batch) {
  if (!first_model_.is_valid()) first_model_ = nb::borrow(model);
  if (!model.is(first_model_) || !batch.rows) return;
  if (batch.shape.size() > 1 && facts_of(model).is_time_first) {
    rows_.push_back(batch.shape[1]);
    unspent_rows_.reset();  // a loader's rows may be positions too
  } else {
    rows_.push_back(*batch.rows);
  }
}

// Another model's count if they are new. A bare table most likely looks up positions.
void Samples::add_tokens(nb::handle model, const Batch& batch, bool are_new) {
  if (!first_token_model_.is_valid()) first_token_model_ = nb::borrow(model);
  if (!model.is(first_token_model_) && (is_in_pipeline || !are_new || facts_of(model).is_table))
    return;
  tokens_ = tokens_ && batch.tokens ? Number(*tokens_ + *batch.tokens) : std::nullopt;
  positions_ += batch.positions.value_or(0);
}

std::int64_t Samples::take_samples() {
  std::int64_t samples = std::reduce(rows_.begin(), rows_.end());
  if (unspent_rows_) {
    samples = std::min(samples, *unspent_rows_);
    *unspent_rows_ -= samples;
    return samples;
  }
  if (std::ssize(rows_) > backward_passes_ && std::ranges::max(rows_) > 1 && !is_in_pipeline) {
    // Calls that share a backward pass are views, columns or time steps of one batch.
    std::ranges::sort(rows_);
    samples = std::reduce(rows_.end() - backward_passes_, rows_.end());
  }
  // A step's other optimizers most likely train on the same batch.
  samples = std::max<std::int64_t>(samples - step_samples_, 0);
  step_samples_ += samples;
  return samples;
}

BatchAmounts Samples::take() {
  if (backward_passes_ == 0) trained();  // as with an optimizer that needs no gradients
  BatchAmounts amounts;
  if (!rows_.empty()) amounts.samples = static_cast<double>(take_samples());
  if (positions_ != 0) {
    amounts.tokens = Amount(tokens_);
    amounts.positions = static_cast<double>(positions_);
  }
  rows_.clear();
  passes_.clear();
  backward_passes_ = positions_ = 0;
  tokens_ = 0;
  return amounts;
}

void Samples::end_step() {
  first_model_.reset();
  first_token_model_.reset();
  step_samples_ = 0;
}

}  // namespace stepwatch::python
