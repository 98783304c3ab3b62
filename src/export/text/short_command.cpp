// A run's command as headings show it.
#include <algorithm>
#include <string_view>

#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kLongestCommand = 72;
constexpr std::size_t kLongestArgument = 48;

std::string short_argument(std::string_view argument, bool is_program) {
  const bool is_path = (is_program || argument.starts_with('/') || argument.ends_with(".py")) &&
                       argument.find_first_of(" \n=") == std::string_view::npos;
  if (is_path && !argument.ends_with('/')) argument.remove_prefix(argument.rfind('/') + 1);
  std::string line;
  for (const char each : argument) {
    const bool is_blank = each == ' ' || each == '\n' || each == '\t';
    if (!is_blank || (!line.empty() && line.back() != ' ')) line += is_blank ? ' ' : each;
  }
  return shortened(line, kLongestArgument);
}

}  // namespace

std::string short_command(const Run& run) {
  if (run.processes.empty()) return "";
  const auto stepping = std::ranges::find_if(run.processes, &Process::step_count);
  const Process& process = stepping != run.processes.end() ? *stepping : run.processes.front();
  std::string text;
  for (const std::string& argument : process.command) {
    const std::string word = (text.empty() ? "" : " ") + short_argument(argument, text.empty());
    if (display_width(text + word) > kLongestCommand)
      return text.ends_with("...") ? text : text + " ...";
    text += word;
  }
  return text;
}

}  // namespace stepwatch::detail
