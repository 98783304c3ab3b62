// Where and how to save, from arguments and the environment.
#pragma once

#include <optional>
#include <string>

#include "runtime/capture/capture.hpp"

namespace stepwatch::detail {

// Throws std::invalid_argument for a folder name or an option that cannot be used.
CapturePlan make_plan(const std::string& directory, std::string run_id,
                      const CaptureOptions& options);

// STEPWATCH_RUN_ID, which lets processes that share no parent write one run.
std::optional<std::string> run_id_from_environment();

// From STEPWATCH_DIR.
std::optional<CapturePlan> plan_from_environment();

// From STEPWATCH_JOIN, "id:folder", which Python's `start` sets for the processes it then starts.
std::optional<CapturePlan> plan_from_parent();

}  // namespace stepwatch::detail
