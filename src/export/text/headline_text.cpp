#include "export/text/headline_text.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "data/steps/stage.hpp"
#include "export/text/grid.hpp"

namespace stepwatch::detail {
namespace {

// These three start each figure with a comma.
std::string work_rates(const Rates& rates, bool samples_too) {
  std::string text;
  if (const auto rate = rates.tokens_per_s()) text += ", " + format_number(*rate) + " tokens/s";
  if (const auto rate = rates.samples_per_s(); rate && (samples_too || text.empty()))
    text += ", " + format_number(*rate) + " samples/s";
  return text;
}

std::string input_figures(const Snapshot& snapshot, const TableStyle& style) {
  const StepStats& steps = snapshot.steps;
  const Work& work = steps.work;
  std::string text;
  if (work.tokens && work.padded_tokens && *work.padded_tokens > *work.tokens)
    text += ", " + format_percent(1 - (*work.tokens / *work.padded_tokens)) + " padding";
  if (const auto wait = steps.data_wait()) {
    return text + ", data wait " +
           format_time(*wait / static_cast<double>(steps.count()), style.unicode) + " a step";
  }
  const bool has_input = std::ranges::any_of(
      steps.split, [](const auto& entry) { return stage_of(entry.first) == Stage::input; });
  return snapshot.profile || has_input ? text : text + ", data wait not measured";
}

std::string memory_figures(const Run& run) {
  std::string text;
  const auto add = [&](std::optional<std::uint64_t> bytes, const char* where) {
    if (!bytes) return;
    text += (text.empty() ? ", peak memory " : " and ") +
            format_bytes(static_cast<double>(*bytes)) + where;
  };
  add(run.headline.peak_gpu_bytes, run.ranks.size() > 1 ? " on the fullest GPU" : " on the GPU");
  add(run.headline.peak_resident_bytes,
      run.processes.size() > 1 ? " in the largest process" : " on the host");
  return text;
}

}  // namespace

std::string format_headline(const Snapshot& snapshot, const TableStyle& style) {
  const StepStats& steps = snapshot.steps;
  if (steps.count() == 0) return "";
  return wrapped(counted(steps.count(), "step") + " in " + format_time(steps.wall, style.unicode) +
                     work_rates(steps.rates(), true) + input_figures(snapshot, style),
                 style.width);
}

std::string format_headline(const Run& run, const TableStyle& style) {
  const Headline& headline = run.headline;
  const Snapshot& snapshot = run.snapshot;
  if (headline.steps == 0) return "";
  std::string pace =
      counted(headline.steps, "step") + " in " + format_time(snapshot.steps.wall, style.unicode);
  if (headline.steady_step) {
    pace += "; " + counted(headline.steady_steps, "steady step") + " of " +
            format_time(*headline.steady_step, style.unicode);
  }
  const Rates rates = headline.steady_step ? snapshot.throughput.run : snapshot.steps.rates();
  pace += work_rates(rates, false);
  if (const auto mfu = rates.mfu()) pace += ", MFU " + format_percent(*mfu);
  if (!headline.steady_step) pace += "; none is past the warm-up";
  const std::string rest = input_figures(snapshot, style) + memory_figures(run);
  return wrapped(pace, style.width) +
         (rest.empty() ? "" : wrapped("Over the whole run:" + rest.substr(1), style.width));
}

}  // namespace stepwatch::detail
