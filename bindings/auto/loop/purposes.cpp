#include "auto/loop/purposes.hpp"

namespace stepwatch::python {
namespace {

// Steps in a row that make a pass part of them. A trained model in evaluation mode needs more.
constexpr std::int64_t kStreak = 2;
constexpr std::int64_t kLongStreak = 4;

bool has_imported_environments() {
  constexpr std::array kPackages{"gymnasium", "gym", "dm_env", "pettingzoo", "torchrl"};
  return std::ranges::any_of(kPackages, [](const char* package) {
    return PyDict_GetItemString(PyImport_GetModuleDict(), package) != nullptr;
  });
}

Purpose forward_or_evaluation(bool is_part_of_step) {
  return is_part_of_step ? Purpose::forward : Purpose::evaluation;
}

}  // namespace

Purpose Purposes::of_pass_in_step(const PassModel& model, std::int64_t step) {
  if (model.is_in_training_mode() || !model.is_trained()) return Purpose::forward;
  return forward_or_evaluation(steps_in_a_row(model, step, true) >= kLongStreak);  // pseudo-labels
}

Purpose Purposes::of_pass_between_steps(const PassModel& model, std::int64_t step, bool is_first) {
  const bool is_regular = steps_in_a_row(model, step, false) >= kStreak;
  if (!model.is_trained()) {
    if (step == 0) early_models_.insert(model.name());
    return forward_or_evaluation(is_regular || early_models_.contains(model.name()));
  }
  if (step != 0) return forward_or_evaluation(is_regular && model.is_in_training_mode());
  const bool could_act = model.is_in_training_mode() || early_rows_ == 1;
  return could_act && is_first ? Purpose::unknown : forward_or_evaluation(could_act);
}

bool Purposes::begins_rollout(const PassModel& model, InputShape shape) {
  wants_training_shape_ = true;
  if (trained_rows_ == 0) early_rows_ = shape.rows;
  if (!has_rolled_out_) {
    if (loaders_.feed_training) return false;
    const bool acts_alone = shape.rows == 1 && trained_rows_ > 1 && model.is_in_training_mode();
    has_rolled_out_ = acts_alone || has_imported_environments();
  }
  return has_rolled_out_ && !ends_rollout(shape);
}

bool Purposes::ends_rollout(InputShape shape) const {
  return trained_rows_ > 1 && shape.rows == trained_rows_ && shape.rows != early_rows_;
}

void Purposes::generated(std::int64_t length) {
  wants_training_shape_ = true;
  generated_length_ = length;
}

Purpose Purposes::learn(InputShape training_shape) {
  wants_training_shape_ = false;
  const bool is_first = std::exchange(trained_rows_, training_shape.rows) == 0;
  const std::int64_t length = std::exchange(generated_length_, 0);
  if (length != 0 && (training_shape.length == length || training_shape.length == length - 1)) {
    trains_on_generations_ = true;
    return Purpose::generation;
  }
  if (is_first && early_rows_ > 0 && early_rows_ < trained_rows_) {
    has_rolled_out_ = true;
    return Purpose::rollout;
  }
  return Purpose::evaluation;
}

void Purposes::forget_early_passes() {
  if (!has_rolled_out_) early_rows_ = 0;
  early_models_.clear();
}

std::int64_t Purposes::steps_in_a_row(const PassModel& model, std::int64_t step, bool is_in_step) {
  Streak& streak = streaks_[{model.name(), is_in_step}];
  if (step != streak.last_step)
    streak = {.last_step = step, .steps = step == streak.last_step + 1 ? streak.steps + 1 : 1};
  return streak.steps;
}

}  // namespace stepwatch::python
