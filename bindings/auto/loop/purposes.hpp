// What a pass without gradients is for. Only what comes round it, step after step, can tell.
#pragma once

#include <map>
#include <string>

#include "auto/loop/program.hpp"

namespace stepwatch::python {

enum class Purpose : std::uint8_t {
  forward,  // a teacher's pass, or a generator's that makes fakes
  evaluation,
  rollout,
  generation,  // of sequences that are then trained on
  unknown,     // until the first training pass
};

// Of a pass's first input.
struct InputShape {
  std::int64_t rows = 0;  // a lone vector is one observation
  std::optional<std::int64_t> length;
};

// A step is known by its number.
class Purposes {
 public:
  explicit Purposes(const Loaders& loaders) : loaders_(loaders) {}

  // After the step's batch or its first backward pass.
  Purpose of_pass_in_step(const PassModel& model, std::int64_t step);
  // Before any batch or pass with gradients. It may be the first of such passes.
  Purpose of_pass_between_steps(const PassModel& model, std::int64_t step, bool is_first);
  // A policy acts on fewer rows than it is trained on, and before it is first trained.
  bool begins_rollout(const PassModel& model, InputShape shape);
  // As a target network's pass on the training batch does.
  [[nodiscard]] bool ends_rollout(InputShape shape) const;
  void generated(std::int64_t length);
  // Returns the purpose of what was unknown until this training pass.
  Purpose learn(InputShape training_shape);
  // A loader's batch has come after them, so they were not what is trained on.
  void forget_early_passes();

  [[nodiscard]] bool wants_training_shape() const { return wants_training_shape_; }
  [[nodiscard]] bool trains_on_generations() const { return trains_on_generations_; }

 private:
  struct Streak {
    std::int64_t last_step = -2;
    std::int64_t steps = 0;
  };

  std::int64_t steps_in_a_row(const PassModel& model, std::int64_t step, bool is_in_step);

  const Loaders& loaders_;
  bool wants_training_shape_ = true;
  bool trains_on_generations_ = false;
  bool has_rolled_out_ = false;
  std::int64_t trained_rows_ = 0;
  std::int64_t early_rows_ = 0;  // of the passes before the first training pass
  std::int64_t generated_length_ = 0;
  // By a model's name, and whether its step had begun.
  std::map<std::pair<std::string, bool>, Streak> streaks_;
  std::set<std::string> early_models_;  // untrained, and run before the first update
};

}  // namespace stepwatch::python
