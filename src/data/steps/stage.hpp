// The stages of a step that a section's name stands for. docs/reference/findings.md lists the
// names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stepwatch/timing.hpp>
#include <string_view>

namespace stepwatch::detail {

// Those from `eval` on are side tasks: no part of a step's own work, so they never make it slow.
enum class Stage : std::uint8_t {
  other,
  input,
  communication,
  gc,
  eval,
  checkpoint,
  compile,
  prefill,
  idle
};
inline constexpr std::size_t kStageCount = static_cast<std::size_t>(Stage::idle) + 1;

constexpr bool is_side_task(Stage stage) { return stage >= Stage::eval; }
constexpr bool is_eval_or_checkpoint(Stage stage) {
  return stage == Stage::eval || stage == Stage::checkpoint;
}
// A prefill is no side task in training, where it is a part of the step or of a rollout.
constexpr bool interrupts_training(Stage stage) {
  return is_side_task(stage) && stage != Stage::prefill;
}

// A pass is the same section to the diagnosis, sampled or not.
std::string_view without_sampling(std::string_view name);

Stage stage_by_name(std::string_view name);
// That of its last name, unless its time is already that of a stage round it.
Stage stage_of(const Path& path);
// By its name it launches work on a device, if there is one.
bool names_computation(const Path& path);
// It is input or communication, or inside either.
bool moves_data(const Path& path);

// The evaluation or checkpoint that a compilation ran in, and whose time it is not. For any other
// path, `other`.
Stage stage_round_compilation(const Path& path);

// A section's part in a training loop. In a step with no update, such as a server's, generation is
// the step's own work and no rollout.
enum class LoopRole : std::uint8_t { none, update, rollout };

LoopRole loop_role_by_name(std::string_view name);
// That of its last name, unless a section round it has the same or is a side task.
LoopRole loop_role_of(const Path& path);
// It is a rollout, or inside one.
bool is_in_rollout(Path path);

bool names_optimizer(std::string_view name);
// A copy to the device.
bool names_transfer(std::string_view name);
// Where ranks first meet.
bool names_rendezvous(std::string_view name);

}  // namespace stepwatch::detail
