// The ways in which a figure's definition has changed since 0.1.0. A run file names those that
// hold for it. To redefine a figure, add a row here and say in `definitions_in_use` when it holds.
#pragma once

#include <array>
#include <string_view>

namespace stepwatch::detail {

struct Definition {
  std::string_view name;     // as it is saved
  std::string_view figure;   // "step", "tokens", "samples", "flops", or the name of a section
  std::string_view meaning;  // a clause for `compare` to print
  // If there are any, it changes nothing for runs that have none of these sections.
  std::array<std::string_view, 4> only_with{};
};

inline constexpr Definition kAutoStep{
    .name = "auto_step",
    .figure = "step",
    .meaning = "a step includes rollouts, but not the end of an evaluation or a save",
    .only_with = {"eval", "checkpoint", "generate", "rollout"}};
inline constexpr Definition kAutoForward{.name = "auto_forward",
                                         .figure = "forward",
                                         .meaning = "`forward` is only the models' passes",
                                         .only_with = {"forward"}};
inline constexpr Definition kAutoEval{
    .name = "auto_eval",
    .figure = "eval",
    .meaning = "`eval` includes the code after its last pass, but no rollouts or compilation",
    .only_with = {"eval"}};
inline constexpr Definition kAutoData{.name = "auto_data",
                                      .figure = "data",
                                      .meaning = "`data` includes the workers' shutdown",
                                      .only_with = {"data"}};
inline constexpr Definition kAutoTokens{
    .name = "auto_tokens", .figure = "tokens", .meaning = "tokens are counted by a newer rule"};
inline constexpr Definition kAutoSamples{
    .name = "auto_samples", .figure = "samples", .meaning = "samples are counted by a newer rule"};
inline constexpr Definition kAutoFlops{.name = "auto_flops",
                                       .figure = "flops",
                                       .meaning = "FLOPs, and so MFU, are counted by a newer rule"};

inline constexpr Definition kDeviceTimeline{
    .name = "device_timeline",
    .figure = "step",
    .meaning = "steps and their sections are timed by the device, and not by the host"};

inline constexpr std::array kDefinitions{kDeviceTimeline, kAutoStep,   kAutoForward, kAutoEval,
                                         kAutoData,       kAutoTokens, kAutoSamples, kAutoFlops};

}  // namespace stepwatch::detail
