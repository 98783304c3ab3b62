// NVIDIA GPUs as the kernel module lists them, which needs no driver. A GPU that is cut into slices
// has " MIG" after its name. `root` lets a test supply the files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace stepwatch::detail {

// Those that this container has a device file for, whatever CUDA_VISIBLE_DEVICES says.
std::vector<std::string> gpu_names(const std::filesystem::path& root = "/");

// What CUDA would call cuda:0, cuda:1 and so on. Where only the driver knows the order of unlike
// GPUs, each name is that of `name_for_any`.
std::vector<std::string> visible_gpu_names(const std::filesystem::path& root = "/");

// "A" when all are A, "A or B" when they differ, and nothing for none.
std::optional<std::string> name_for_any(const std::vector<std::string>& names);

}  // namespace stepwatch::detail
