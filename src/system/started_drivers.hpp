// What drivers that the application has already started say of their devices. Nothing here loads or
// starts one, makes a context or touches a stream, so it cannot spoil a fork or a graph capture.
#pragma once

#include <stepwatch/detail/api.h>

#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

// By ordinal. Absent before cuInit.
std::optional<std::vector<std::string>> started_cuda_names();
// The device of this thread's context, or else those with an active primary context.
std::vector<std::string> cuda_names_in_use();
// Of the first of those, as NVML spells it.
std::optional<std::string> cuda_uuid_in_use();

std::vector<std::string> started_rocm_names();
// Loaded, whether started or not.
bool rocm_is_loaded();
// AMD's driver gives one name to the MI250 and MI250X, and a partition the name of the whole GPU.
STEPWATCH_API std::string amd_gpu_name(const std::string& driver_name, unsigned compute_units);

// The kind of any other accelerator whose runtime is loaded, such as "Intel GPU".
std::optional<std::string> other_loaded_accelerator();

}  // namespace stepwatch::detail
