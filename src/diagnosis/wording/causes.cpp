// Sections, gaps and sensors in words, and what to do about the time in each.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

struct GapContents {
  std::string_view place;
  const char* usually;
};

constexpr std::array<GapContents, 13> kGapContents{{
    {"between data and forward",
     "preparing the batch: augmentation, tokenizing or copies to the device"},
    {"between forward and backward",
     "the loss, a metric, a wait in .item(), an environment's step, or fetching the next batch by "
     "hand"},
    {"after backward", "gradient clipping, logging, or fetching the next batch by hand"},
    {"after optimizer",
     "logging, a wait in .item(), a moving average of the weights, or fetching the next batch by "
     "hand"},
    {"before forward", "reading and parsing the request, preprocessing, or a wait for a lock"},
    {"after forward", "postprocessing: decoding the outputs, a search, or writing the results"},
    {"between forward passes", "postprocessing one input, and loading and preprocessing the next"},
    {"between generate calls", "decoding one output, and building and tokenizing the next prompt"},
    {"between epochs", "metrics, logging, saving, or shuffling and rebuilding the data"},
    {"before evaluation", "logging, or building the evaluation's data"},
    {"after evaluation", "computing and logging metrics"},
    {"before checkpoint", "logging, or gathering the state to save"},
    {"after checkpoint", "uploading the checkpoint or removing old ones"},
}};

}  // namespace

Finding blaming(const Blame& blame, Finding finding) {
  finding.section = blame.section;
  blame_rank(finding, blame.rank);
  if (!blame.ranks.empty()) blame_ranks(finding, blame.ranks);
  return finding;
}

std::string format_gain(double factor) {
  return factor < 2 ? whole_percent(factor - 1) + " faster" : format_factor(factor) + " as fast";
}

std::string of_the_step_time(Seconds step) {
  return " of the step time (" + format_time(step) + ")";
}

std::string place_name(const Path& section) {
  if (is_gap(section)) return "the time " + printable(section.back());
  return section.empty() ? "time outside any section" : "`" + printable(section) + "`";
}

std::string describe(const Attribution& cause, const std::string& whose,
                     std::string_view of_after) {
  if (cause.changes.empty()) return "No section" + whose + " accounts for the difference";
  const SectionRise& first = cause.changes.front();
  if (cause.singled_out) {
    const std::string where = whose + (cause.on_device ? ", on the device," : "");
    return capitalised(place_name(first.section)) + where + " accounts for " +
           whole_percent(first.share) + " of the difference (from " +
           format_time(Seconds(first.before)) + " to " + format_time(Seconds(first.after)) +
           std::string(of_after) + ")";
  }
  std::vector<std::string> parts;
  for (const SectionRise& change : cause.changes) {
    if (parts.size() < 3 && change.share >= 0.05)
      parts.push_back(place_name(change.section) + " (" + whole_percent(change.share) + ")");
  }
  return "No single section stands out" + whose + (cause.on_device ? " in device time" : "") +
         (parts.empty() ? "" : ": the difference is spread over " + listed(parts));
}

std::string describe(const std::vector<SensorMove>& moves) {
  constexpr std::size_t kMostNamedSensors = 3;
  const auto throttle = std::ranges::find(moves, Sensor::gpu_throttle, &SensorMove::sensor);
  const bool has_clock = std::ranges::count(moves, Sensor::gpu_clock, &SensorMove::sensor) != 0;
  std::vector<std::string> phrases;
  for (const SensorMove& move : moves) {
    const Figure& figure = figure_of(move.sensor);
    if (move.sensor == Sensor::gpu_throttle) {
      if (!has_clock)
        phrases.push_back(std::string("the GPU was throttled (") + throttle_reason(move.after) +
                          ")");
      continue;
    }
    const auto shown = [&](double value) {
      const double size = value / figure.unit.size;
      return format_number(size < 10 ? std::round(size * 10) / 10 : std::round(size));
    };
    phrases.push_back(std::string(figure.label) + (move.after > move.before ? " rose" : " fell") +
                      " from " + shown(move.before) + " to " + shown(move.after) +
                      figure.unit.suffix);
    if (move.sensor == Sensor::gpu_clock && throttle != moves.end())
      phrases.back() += std::string(" (") + throttle_reason(throttle->after) + ")";
  }
  phrases.resize(std::min(phrases.size(), kMostNamedSensors));
  return listed(phrases);
}

std::string usual_contents(const Path& place) {
  if (!is_gap(place)) return "";
  const auto* const known = std::ranges::find(kGapContents, place.back(), &GapContents::place);
  return known == kGapContents.end() ? "" : std::string("That is usually ") + known->usually + ". ";
}

std::string advice_for(const Path& place, Stage stage) {
  if (is_gap(place)) return advice_of(kFindings.gap, usual_contents(place));
  if (stage == Stage::input) return advice_of(kFindings.input);
  if (stage == Stage::communication) return advice_of(kFindings.communication);
  if (stage == Stage::gc) return advice_of(kFindings.gc);
  if (stage == Stage::checkpoint) return advice_of(kFindings.checkpoints);
  if (stage == Stage::eval) return advice_of(kFindings.evaluation);
  if (stage == Stage::compile) return advice_of(kFindings.compilation_spikes);
  return place.empty() ? advice_of(kFindings.unattributed)
                       : advice_of(kFindings.section_slowdown, place_name(place));
}

}  // namespace stepwatch::detail
