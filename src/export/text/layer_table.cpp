// Time by layer and operation, with a row for each layer.
#include <algorithm>
#include <functional>
#include <set>
#include <stepwatch/snapshot.hpp>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/paths.hpp"
#include "export/text/grid.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

struct LayerColumn {
  std::string name;
  std::map<int, Seconds> times;

  [[nodiscard]] Seconds total() const {
    Seconds sum{};
    for (const auto& [layer, time] : times) sum += time;
    return sum;
  }
};

// Keeps the longest that fit, and sums the others into one.
void fit_columns(std::vector<LayerColumn>& columns, std::size_t used, std::size_t width) {
  constexpr std::size_t kNarrowest = 9;  // a time, and the gap before it
  std::ranges::stable_sort(columns, std::greater(), &LayerColumn::total);
  std::size_t kept = 0;
  for (used += kNarrowest; kept < columns.size(); ++kept) {
    used += std::max(display_width(columns[kept].name) + 2, kNarrowest);
    if (kept > 0 && used + (kept + 1 < columns.size() ? kNarrowest : 0) > width) break;
  }
  if (kept == columns.size()) return;
  LayerColumn rest{.name = std::to_string(columns.size() - kept) + " more", .times = {}};
  for (; columns.size() > kept; columns.pop_back()) {
    for (const auto& [layer, time] : columns.back().times) rest.times[layer] += time;
  }
  columns.push_back(std::move(rest));
}

std::string layer_grid(const std::string& heading, std::vector<LayerColumn> columns,
                       std::optional<int> declared_layers, const TableStyle& style,
                       const RowLimits& limits) {
  constexpr int kMostEmptyRows = 256;
  std::erase_if(columns, [](const LayerColumn& column) { return column.times.empty(); });
  if (columns.empty()) return "";
  LayerColumn all{.name = "all", .times = {}};
  std::set<int> layers;
  for (LayerColumn& column : columns) {
    column.name = shortened(printable(column.name, !style.unicode), 24);
    for (const auto& [layer, time] : column.times) all.times[*layers.insert(layer).first] += time;
  }
  for (int layer = 0; layer < std::min(declared_layers.value_or(0), kMostEmptyRows); ++layer)
    layers.insert(layer);
  // The slowest are kept, in their order.
  std::vector<int> left_out(layers.begin(), layers.end());
  std::ranges::stable_sort(left_out, {}, [&](int layer) {
    return all.times.contains(layer) ? all.times.at(layer) : Seconds{};
  });
  left_out.resize(layers.size() - std::min(layers.size(), limits.most_rows));
  if (left_out.size() == 1) left_out.clear();
  for (const int layer : left_out) layers.erase(layer);
  fit_columns(columns, heading.size(), style.width);
  columns.insert(columns.begin(), std::move(all));

  std::vector<Grid::Column> headings{{.heading = heading, .left = true}};
  for (const LayerColumn& column : columns) headings.push_back({.heading = column.name});
  Grid grid(std::move(headings));
  for (const int layer : layers) {
    std::vector<std::string> cells{std::to_string(layer)};
    for (const LayerColumn& column : columns) {
      const auto found = column.times.find(layer);
      cells.push_back(found != column.times.end() ? time_cell(found->second, style) : "-");
    }
    grid.add_row(std::move(cells));
  }
  if (left_out.empty()) return grid.paragraph(style);
  std::vector<std::string> cells{format_count(left_out.size()) + " more"};
  for (LayerColumn& column : columns) {
    Seconds sum{};
    for (const int layer : left_out) sum += column.times[layer];
    cells.push_back(time_cell(sum, style));
  }
  grid.add_row(std::move(cells), Ink::faint);
  return grid.paragraph(style);
}

}  // namespace

std::string format_layers(const Profile& profile, const TableStyle& style,
                          const RowLimits& limits) {
  std::string text;
  for (const auto& [name, phase] : phases_of(profile)) {
    std::vector<LayerColumn> columns;
    columns.reserve(phase->operations.size());
    for (const auto& [operation, stats] : phase->operations)
      columns.push_back({.name = operation, .times = stats.own_per_layer});
    text += layer_grid(name + " layer", std::move(columns), profile.num_layers, style, limits);
  }
  return text;
}

std::string format_layers(const Snapshot& snapshot, const TableStyle& style,
                          const RowLimits& limits) {
  if (snapshot.profile) return format_layers(*snapshot.profile, style, limits);
  std::vector<LayerColumn> columns;
  const Path* outer = nullptr;
  for (const auto& [path, stats] : snapshot.sections) {
    // Only the outermost with a layer, so that the columns add up.
    if (stats.per_layer.empty() || (outer != nullptr && is_inside(path, *outer))) continue;
    outer = &path;
    const Path tail(path.end() - (path.size() > 1 ? 2 : 1), path.end());
    LayerColumn& column = columns.emplace_back();
    column.name = printable(tail, !style.unicode);
    for (const auto& [layer, host] : stats.per_layer) column.times[layer] = host.total();
    for (const auto& [layer, device] : stats.device.per_layer) column.times[layer] = device.total();
  }
  return layer_grid("layer", std::move(columns), std::nullopt, style, limits);
}

}  // namespace stepwatch::detail
