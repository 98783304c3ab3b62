// Measured figures, remembered in the user's cache folder.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace stepwatch::detail {

// The name of the figure that is not a dtype's rate.
inline constexpr std::string_view kBandwidthFigure = "bandwidth";

// Under STEPWATCH_CACHE_DIR, XDG_CACHE_HOME or HOME; absent when none is set.
std::optional<std::filesystem::path> peak_folder();

// `identity` says what was measured. A damaged file counts as none.
std::optional<double> recall_figure(const std::string& identity, std::string_view figure);

// When it cannot be saved, warns and keeps it for this process.
void remember_figure(const std::string& identity, std::string_view figure, double value);

}  // namespace stepwatch::detail
