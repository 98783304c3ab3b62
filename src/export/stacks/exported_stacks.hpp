// What the exports of stacks share.
#pragma once

#include <functional>
#include <stepwatch/export.hpp>
#include <string_view>

#include "run/process_stacks.hpp"

namespace stepwatch::detail {

// Gives each chosen process that has samples, one at a time. Throws Error when none has any.
void for_each_sampled_process(
    const Run& run, const StackExportOptions& options,
    const std::function<void(const Process& process, const ProcessStacks& read)>& visit);

std::string_view activity_label(Activity activity);

}  // namespace stepwatch::detail
