#include "export/page/page_figures.hpp"

#include <algorithm>

#include "data/figures.hpp"
#include "data/steps/device_shares.hpp"
#include "export/json/json_writer.hpp"
#include "export/prometheus/prometheus.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

constexpr TableStyle kPageStyle{.width = ~0U};
constexpr Figure kMedianStep{
    "p50_s", "median step", Unit::kSeconds,
    "The median time of the steady steps, or of all steps if none is past the warm-up."};
constexpr Figure kProfiledTime{"total_s", "profiled", Unit::kSeconds, "The profile's time."};

struct Tile : FigureValue {
  std::string note;
};

struct Tiles {
  std::vector<Tile> all;
  std::string basis;

  void add(const std::vector<FigureValue>& figures, const std::string& note) {
    for (const FigureValue& each : figures) all.push_back({each, note});
  }
  void add(const Figure& figure, std::optional<Seconds> time, const std::string& note) {
    if (time) add({{figure, time->count()}}, note);
  }
  void add(const Rates& rates, const char* span, const std::optional<Basis>& of) {
    add(measured(kRateFigures, rates, Figures::summary), span);
    if (of && (rates.work.flops || rates.work.bytes))
      basis = basis_text(*of, {rates.work.flops, rates.work.bytes}, true);
  }
};

std::string beside_median(const Distribution& times) {
  return "mean " + time_cell(times.mean(), kPageStyle) + ", p99 " +
         time_cell(times.percentile(99), kPageStyle);
}

Tiles tiles_of(const Snapshot& snapshot) {
  Tiles tiles;
  const StepStats& steps = snapshot.steps;
  if (steps.count() > 0) {
    const ThroughputStats& stats = snapshot.throughput;
    const bool is_steady = stats.run.steps > 0 && stats.warmup.steps > 0;
    const StepStats& steady = steps.steady_or_all();
    tiles.add(kMedianStep, steady.percentile(50),
              beside_median(steady) + (steady.count() < steps.count() ? ", after warm-up" : ""));
    tiles.add(is_steady ? stats.run : steps.rates(), is_steady ? "after warm-up" : "all steps",
              stats.basis);
    tiles.add(measured(kRunFigures, device_shares_of(steps), Figures::summary), "");
  } else if (const std::optional<Profile>& profile = snapshot.profile) {
    tiles.add(kProfiledTime, profile->total,
              time_cell(profile->covered(), kPageStyle) + " in operations");
    tiles.add(profile->decode.rates, "in decode", profile->basis);
    if (const auto rate = profile->tokens_per_s(); rate && !profile->decode.rates.tokens_per_s())
      tiles.add({{find_figure(kRateFigures, "tokens_per_s"), *rate}}, "of the whole profile");
  }
  for (const RequestField& field : kRequestFields) {
    const Distribution& times = snapshot.requests.*field.member;
    if (field.summary.shown)
      tiles.add(field, times.percentile(50), "median; " + beside_median(times));
  }
  return tiles;
}

void write_figure(JsonWriter& json, const Figure& figure) {
  json.field("key", figure.key);
  json.field("label", figure.label);
  json.field("help", figure.help);
}

void write_measured(JsonWriter& json, const FigureValue& each) {
  write_figure(json, each.figure);
  json.field("value", each.value);
  json.field("shown", each.figure.format(each.value, true));
}

struct PageTable {
  std::string title;
  Grid grid;
  std::string basis;
};

void write_tables(JsonWriter& json, const char* key, std::vector<PageTable> tables) {
  std::erase_if(tables, [](const PageTable& table) { return table.grid.rows().empty(); });
  json.key(key).objects(tables, [&](const PageTable& table) {
    json.field("title", table.title);
    json.field("basis", table.basis);
    json.key("columns").objects(table.grid.columns(), [&](const Grid::Column& column) {
      json.field("heading", column.heading);
      json.field("help", column.help);
      json.field("is_bar", column.ink == Ink::accent);
    });
    json.key("rows").objects(table.grid.rows(), [&](const Grid::Row& row) {
      json.field("cells", row.cells);
      json.field("help", row.help);
      json.field("is_group", row.ink == Ink::bold);
    });
  });
}

Grid stream_grid(const Snapshot& snapshot) {
  Grid grid({{.heading = "stream", .longest_name = kLongestName},
             {"wall"},
             {"in timed work"},
             {"outside timed work"}});
  for (const auto& [label, stream] : snapshot.streams) {
    grid.add_row({label, time_cell(stream.wall, kPageStyle), time_cell(stream.timed, kPageStyle),
                  time_cell(stream.outside(), kPageStyle)});
  }
  return grid;
}

void write_snapshot_figures(JsonWriter& json, const Snapshot& snapshot, const Tiles& tiles) {
  json.key("tiles").objects(tiles.all, [&](const Tile& tile) {
    write_measured(json, tile);
    json.field("note", tile.note);
  });
  json.field("basis", tiles.basis);
  json.field("flops_note", flops_note_text(snapshot.throughput.flops_note, true));

  const std::string basis = basis_text(snapshot, true);
  std::vector<PageTable> tables{{"Throughput", throughput_grid(snapshot, kPageStyle), basis},
                                {"Metered sections", metered_grid(snapshot), basis}};
  if (const std::optional<Profile>& profile = snapshot.profile) {
    tables.push_back({"Phases", phase_grid(*profile, kPageStyle), basis_text(*profile, true)});
    for (Grid& grid : operation_grids(*profile, kPageStyle))
      tables.push_back({"Operations", std::move(grid), ""});
  }
  tables.push_back({"Requests", request_grid(snapshot.requests, kPageStyle), ""});
  tables.push_back({"Slowest requests", slow_request_grid(snapshot.requests, kPageStyle), ""});
  tables.push_back({"Device streams", stream_grid(snapshot), ""});
  tables.push_back({"Counters and gauges", value_grid(snapshot), ""});
  write_tables(json, "tables", std::move(tables));
}

void write_operator_figures(JsonWriter& json, const Run& run) {
  json.field("is_trace", run.is_trace());
  json.field("is_dump", run.is_dump());
  json.field("operator_note", operator_sentences(run, true));
  for (const bool all : {false, true}) {
    std::vector<PageTable> tables;
    for (TitledGrid& each : operator_grids(run, {.width = kPageStyle.width, .all = all}))
      tables.push_back({each.title, std::move(each.grid), ""});
    write_tables(json, all ? "whole_operator_tables" : "operator_tables", std::move(tables));
  }
}

template <class Table>
void write_figure_group(JsonWriter& json, const char* group, const Table& table) {
  json.key(group).objects(table, [&](const auto& figure) {
    write_figure(json, figure);
    json.field("unit", figure.unit.name);
    json.field("size", figure.unit.size);
    json.field("suffix", figure.unit.suffix);
    json.field("in_summary", figure.is_always_in_summary());
    if constexpr (requires { metric_of(figure); }) json.field("metric", metric_of(figure).name);
  });
}

}  // namespace

std::string page_figures(const Snapshot& snapshot) {
  JsonWriter json;
  json.object([&] { write_snapshot_figures(json, snapshot, tiles_of(snapshot)); });
  return json.text();
}

std::string page_figures(const Run& run) {
  Tiles tiles = tiles_of(run.snapshot);
  for (const FigureValue& each : measured(kRunFigures, run.headline, Figures::summary)) {
    const auto is_same = [&](const Tile& tile) { return &tile.figure == &each.figure; };
    if (run.headline.steps > 0 && std::ranges::none_of(tiles.all, is_same)) tiles.add({each}, "");
  }
  const std::vector<FigureValue> parts = goodput_parts(run);
  if (run.goodput && !parts.empty()) {
    tiles.add({{find_figure(kGoodputFigures, "share"), run.goodput->share()}},
              "of " + time_cell(run.goodput->wall - run.goodput->idle, kPageStyle) +
                  (run.goodput->idle > Seconds{} ? " that were not idle" : " of wall time"));
  }
  JsonWriter json;
  json.object([&] {
    write_snapshot_figures(json, run.snapshot, tiles);
    json.field("steps", run.headline.steps);
    json.field("rank_note", rank_note(run));
    json.key("goodput").objects(parts,
                                [&](const FigureValue& part) { write_measured(json, part); });
    write_tables(json, "rank_tables",
                 {{"By rank", rank_grid(run, kPageStyle), ""},
                  {"Time per step, across the ranks", spread_grid(run, kPageStyle), ""}});
    write_operator_figures(json, run);
  });
  return json.text();
}

std::string list_figures() {
  JsonWriter json;
  json.object([&] {
    write_figure_group(json, "rates", kRateFigures);
    write_figure_group(json, "work", kWorkFields);
    write_figure_group(json, "run", kRunFigures);
    write_figure_group(json, "goodput", kGoodputFigures);
    write_figure_group(json, "requests", kRequestFields);
    write_figure_group(json, "sensors", kSensorFigures);
  });
  return json.text();
}

}  // namespace stepwatch::detail
