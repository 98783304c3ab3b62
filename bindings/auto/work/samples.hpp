// Adds up an update's samples and tokens, however often its models see each batch.
#pragma once

#include "auto/python_objects.hpp"
#include "auto/work/signature.hpp"

namespace stepwatch::python {

using Number = std::optional<std::int64_t>;
using Lengths = std::vector<std::int64_t>;

// What a model was called with.
struct Batch {
  Number rows{};
  Shape shape{};                      // of its first input
  std::vector<std::uintptr_t> ids{};  // the identity of each tensor of tokens
  Number positions{};                 // with padding; absent unless it is of tokens
  // Where a mask is only on a device, the tokens are absent and the lengths have the padding.
  Number tokens{};
  Lengths lengths{};
};

using ModelPass = std::pair<nb::object, Batch>;  // a model's `ModelTraits`, and its batch

struct BatchAmounts {
  Amount tokens{};
  Amount positions{};
  Amount samples{};
};

class Samples {
 public:
  void fetched(Number rows, Number batch_size);
  // With gradients.
  void passed(ModelPass pass);
  void drop();
  // Only now, because a forward pass with no backward pass has trained nothing. Returns the passes.
  std::vector<ModelPass> trained();
  BatchAmounts take();
  void end_step();

  // In one, each pass of the first stage is a micro-batch, and other stages add nothing.
  bool is_in_pipeline = false;

 private:
  void add_rows(nb::handle model, const Batch& batch);
  void add_tokens(nb::handle model, const Batch& batch, bool are_new);
  std::int64_t take_samples();

  std::vector<ModelPass> passes_;  // that no backward pass has followed yet
  nb::object first_model_;         // of the step; its rows are the samples
  nb::object first_token_model_;
  std::vector<std::int64_t> rows_;
  std::int64_t step_samples_ = 0;
  std::ptrdiff_t backward_passes_ = 0;
  Number tokens_ = 0;
  std::int64_t positions_ = 0;
  Number unspent_rows_;  // fetched, and not yet counted as samples
  Number last_rows_;     // of a batch that no model has been seen to take
};

}  // namespace stepwatch::python
