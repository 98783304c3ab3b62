// The live view's tables of Python code: the hottest lines, and where a stuck job stands.
#include <algorithm>
#include <functional>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/explain/stack_kinds.hpp"
#include "export/stacks/exported_stacks.hpp"
#include "export/text/grid.hpp"
#include "export/top/live_view.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostLiveLines = 6;
constexpr std::size_t kMostLiveLinesBeside = 3;  // of workers, and of other threads
constexpr std::size_t kMostLastPlaces = 10;
constexpr double kLeastLiveShare = 0.01;
constexpr double kLeastShareBeside = 0.05;

std::string code_cell(const CodeLine& code, std::size_t width, const TableStyle& style) {
  // The file and the line are what a reader goes to, so the function's name gives way.
  const std::string whole = printable(describe_code(code), !style.unicode);
  const std::size_t place = code.file.empty() ? std::string::npos : whole.rfind(" (");
  const std::size_t for_place = place == std::string::npos ? 0 : display_width(whole.substr(place));
  if (for_place == 0 || for_place + 8 > width) return shortened(whole, width);
  return shortened(whole.substr(0, place), width - for_place) + whole.substr(place);
}

std::string calls_cell(const Hotspot& hotspot, std::size_t width, const TableStyle& style) {
  Path names = to_vector(hotspot.calls, [](const LineTime& in) { return in.code.function; });
  if (display_width(printable(names, !style.unicode)) > width) {
    names = to_vector(hotspot.calls,
                      [](const LineTime& in) { return std::string(unqualified(in.code)); });
  }
  return shortened(printable(names, !style.unicode), width);
}

Panel lines_panel(const std::string& heading, const StackTable& table, const StackTimes& times,
                  double seconds, bool is_main, const TableStyle& style) {
  const std::size_t for_code = std::clamp<std::size_t>(style.width / 2, 20, 60);
  const std::size_t for_calls = std::max<std::size_t>(style.width, for_code + 22) - for_code - 10;
  Grid grid({{.heading = heading, .left = true},
             {.heading = "share"},
             {.heading = "calls", .left = true, .drop_order = 1, .ink = Ink::faint}});
  for (const Hotspot& hotspot : hotspots_of(table, times)) {
    const double share = hotspot.at.seconds / seconds;
    if (share < (is_main ? kLeastLiveShare : kLeastShareBeside) ||
        grid.rows().size() == (is_main ? kMostLiveLines : kMostLiveLinesBeside))
      break;
    grid.add_row({code_cell(hotspot.at.code, for_code, style), format_percent(share),
                  calls_cell(hotspot, for_calls, style)});
  }
  if (grid.rows().empty()) return {};
  return fixed_panel(lines_of(grid.render(style)), 2, is_main ? kCodeUrgency : kCodeBesideUrgency);
}

std::string state_cell(const LastPlace& place) {
  if (place.is_idle) return "idle";
  return runs(place.activity) ? "running" : std::string(activity_label(place.activity));
}

Panel last_places_panel(const JobStatus& job, const TableStyle& style) {
  std::vector<LastPlace> places = values_of(job.code.last_places);
  // Of ranks that wait for each other, the few that are elsewhere are the cause.
  std::ranges::stable_sort(places, {}, [](const LastPlace& place) {
    return std::tuple(place.role != ThreadRole::stepping, !place.at.at.code.is_own,
                      place.ranks.size());
  });
  places.resize(std::min(places.size(), kMostLastPlaces));
  const std::size_t for_code = std::clamp<std::size_t>(style.width * 2 / 5, 20, 60);
  Grid grid(
      {{.heading = job.state == ProcessState::stalled ? "stuck at" : "last seen at", .left = true},
       {.heading = "calls", .left = true, .drop_order = 2},
       {.heading = "thread", .left = true},
       {.heading = "state", .left = true, .drop_order = 1},
       {.heading = "on", .left = true}});
  for (const LastPlace& place : places) {
    const std::size_t count = place.threads.size();
    const std::string who =
        count == 1 ? *place.threads.begin()
                   : counted(count, place.role == ThreadRole::worker ? "worker" : "thread");
    const bool has_ranks = job.run.ranks.size() > 1 && !place.ranks.empty();
    grid.add_row({code_cell(place.at.at.code, for_code, style),
                  calls_cell(place.at, std::max<std::size_t>(style.width / 4, 12), style),
                  shortened(printable(who, !style.unicode), 20), state_cell(place),
                  has_ranks ? name_ranks({place.ranks.begin(), place.ranks.end()}) : ""});
  }
  return fixed_panel(lines_of(grid.render(style)), 3, kLastPlacesUrgency);
}

}  // namespace

std::vector<Panel> code_panels(const JobStatus& job, const TableStyle& style) {
  const RecentCode& code = job.code;
  std::vector<Panel> panels;
  if (!code.last_places.empty()) panels.push_back(last_places_panel(job, style));
  if (code.span <= Seconds{}) return panels;
  // A program that takes no steps has only other threads.
  const bool has_loop = code.stepping.seconds > 0;
  const std::string heading = "hottest lines, last " + format_time(code.span, style.unicode);
  const double seconds = has_loop ? code.stepping.seconds : code.span.count();
  panels.push_back(lines_panel(heading, code.table, has_loop ? code.stepping.at_work : code.others,
                               seconds, true, style));
  if (const RecentTimes& workers = code.workers; workers.seconds > 0) {
    const std::string busy = whole_percent(total_of(workers.at_work) / workers.seconds);
    panels.push_back(lines_panel("in workers, " + busy + " busy", code.table, workers.at_work,
                                 workers.seconds, false, style));
  }
  if (has_loop)
    panels.push_back(
        lines_panel("in other threads", code.table, code.others, seconds, false, style));
  return panels;
}

}  // namespace stepwatch::detail
