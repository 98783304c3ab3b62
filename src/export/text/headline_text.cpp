// The lines above the tables.
#include <algorithm>

#include "base/units.hpp"
#include "data/figures.hpp"
#include "data/steps/device_shares.hpp"
#include "diagnosis/explain/explanations.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

// These start each figure with a comma.
std::string phrases(const std::vector<FigureValue>& figures, const TableStyle& style) {
  std::string text;
  for (const auto& [figure, value] : figures) text += ", " + figure.phrase(value, style.unicode);
  return text;
}

std::string device_figures(const Snapshot& snapshot, const TableStyle& style) {
  return phrases(measured(kRunFigures, device_shares_of(snapshot.steps), Figures::summary), style);
}

// In place of the tokens a second, where there are none.
std::string prefill_and_decode_figures(const Rates& rates, const TableStyle& style) {
  if (rates.work.tokens) return "";
  std::vector<FigureValue> figures;
  for (const char* key : {"prefill_tokens_per_s", "decode_tokens_per_s"}) {
    const RateFigure& figure = find_figure(kRateFigures, key);
    if (const double value = figure.value(rates).value_or(0); value > 0)
      figures.push_back({figure, value});
  }
  return phrases(figures, style);
}

std::string padding_figure(const Work& work) {
  if (!work.tokens || !work.padded_tokens || *work.padded_tokens <= *work.tokens) return "";
  return ", " + format_percent(1 - (*work.tokens / *work.padded_tokens)) + " padding";
}

// `in_what` follows the time.
std::string data_wait_figure(const Snapshot& snapshot, const char* in_what,
                             const TableStyle& style) {
  if (!snapshot.steps.data_wait()) return snapshot.profile ? "" : ", data wait not measured";
  const StepStats& steps = snapshot.steps.steady_or_all();
  const Seconds wait = steps.data_wait().value_or(Seconds{}) / static_cast<double>(steps.count());
  return ", data wait " + format_time(wait, style.unicode) + in_what;
}

}  // namespace

std::string format_headline(const Snapshot& snapshot, const TableStyle& style) {
  const StepStats& steps = snapshot.steps;
  if (steps.count() == 0) return "";
  // The rates of FLOPs and bytes are left to their table, which sets the warm-up apart.
  std::vector<FigureValue> rates;
  for (const RateFigure& figure : kRateFigures) {
    const std::optional<double> value = figure.value(steps.rates());
    if (value && figure.summary.shown && &figure.unit == &Unit::kPerSecond)
      rates.push_back({figure, *value});
  }
  const bool is_part = steps.steady_or_all().count() < steps.count();
  return wrapped(counted(steps.count(), "step") + " in " + format_time(steps.wall, style.unicode) +
                     prefill_and_decode_figures(steps.rates(), style) + phrases(rates, style) +
                     padding_figure(steps.work) +
                     data_wait_figure(snapshot, is_part ? " per steady step" : " per step", style) +
                     device_figures(snapshot, style),
                 style.width);
}

std::string format_headline(const Run& run, const TableStyle& style) {
  Headline headline = run.headline;
  headline.device_idle_share = headline.device_launching_share = std::nullopt;  // on the first line
  const Snapshot& snapshot = run.snapshot;
  const std::string of_run = phrases(measured(kRunFigures, headline, Figures::summary), style);
  if (headline.steps == 0 && of_run.empty()) return "";
  if (headline.steps == 0) return wrapped("Over the whole run:" + of_run.substr(1), style.width);
  std::string first_line =
      counted(headline.steps, "step") + " in " + format_time(snapshot.steps.wall, style.unicode);
  if (headline.steady_step) {
    first_line += "; " + counted(headline.steady_steps, "steady step") +
                  " after the warm-up: " + format_time(*headline.steady_step, style.unicode) +
                  " per step";
  }
  const Rates rates = headline.steady_step ? snapshot.throughput.run : snapshot.steps.rates();
  first_line += prefill_and_decode_figures(rates, style);
  first_line += phrases(measured(kRateFigures, rates, Figures::summary), style);
  const bool has_steady_wait = snapshot.steps.steady && snapshot.steps.data_wait();
  const std::string data_wait = data_wait_figure(snapshot, " per step", style);
  first_line += (has_steady_wait ? data_wait : "") + device_figures(snapshot, style);
  if (!headline.steady_step) first_line += "; no step is past the warm-up";
  if (headline.steady_steps < kFewestForAllClear && !run.is_trace())
    first_line += ". For a full diagnosis, run more steps or lower the `warmup` setting.";
  const std::string rest =
      padding_figure(snapshot.steps.work) + (has_steady_wait ? "" : data_wait) + of_run;
  return wrapped(first_line, style.width) +
         (rest.empty() ? "" : wrapped("Over the whole run:" + rest.substr(1), style.width));
}

}  // namespace stepwatch::detail
