// A snapshot's throughput as text.
#include <array>
#include <utility>

#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "data/figures.hpp"
#include "export/text/report_parts.hpp"

namespace stepwatch::detail {
namespace {

Grid::Column column_of(const Figure& figure, unsigned drop_order) {
  return {.heading = figure.label, .drop_order = drop_order, .help = figure.help};
}

// A run file has "6M + full attention", which is how it is compared with other runs.
std::string spelled_out(std::string convention, bool unicode) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kPlainer{{
      {"of the matrix products", "of the matrix multiplications"},
      {"of products,", "of the matrix multiplications,"},
      {"for want of lengths, samples or seq_len", "as no lengths, samples or seq_len were given"},
      {"for want of the model's", "as the model has no"},
  }};
  for (const auto& [saved, shown] : kPlainer) {
    if (const std::size_t place = convention.find(saved); place != std::string::npos)
      convention.replace(place, saved.size(), shown);
  }
  const std::size_t at = convention.find_first_not_of("0123456789.");
  if (at == 0 || at == std::string::npos || convention[at] != 'M') return convention;
  const std::string rest = convention.substr(at + 1);
  if (!rest.empty() && !rest.starts_with(" + ") && !rest.starts_with(", ")) return convention;
  return "per token: " + convention.substr(0, at) + (unicode ? " × " : " x ") +
         "matmul parameters" + rest;
}

}  // namespace

Grid grid_with_rates(std::vector<Grid::Column> before, const std::vector<Grid::Column>& after) {
  for (const RateFigure& figure : kRateFigures) {
    // When space is short, other ways to count the work go first, and a summary's figures stay.
    const unsigned drop_order = &figure.unit == &Unit::kPerSecond ? 1 : 4;
    before.push_back(column_of(figure, figure.is_always_in_summary() ? 0 : drop_order));
  }
  before.insert(before.end(), after.begin(), after.end());
  return Grid(std::move(before));
}

std::vector<std::string> row_with_rates(std::vector<std::string> before, const Rates& rates,
                                        const std::vector<std::string>& after, Figures wanted) {
  for (const RateFigure& figure : kRateFigures)
    before.push_back(figure.format(value_if_among(wanted, figure, kRateFigures, rates)));
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

Grid throughput_grid(const Snapshot& snapshot, const TableStyle& style) {
  const ThroughputStats& stats = snapshot.throughput;
  Grid grid = grid_with_rates({{.heading = "throughput", .left = true},
                               {.heading = "steps", .drop_order = 3},
                               {.heading = "time", .drop_order = 2}},
                              {});
  const bool has_padding = stats.run.work.padded_tokens != stats.run.work.tokens ||
                           stats.warmup.work.padded_tokens != stats.warmup.work.tokens;
  for (const RateSpan& span : kRateSpans) {
    Rates rates = stats.*span.member;
    if (stats.mixed.steps == 0)  // the phases' own rows say it all
      rates.work.prefill_tokens = rates.work.decode_tokens = std::nullopt;
    const bool repeats = span.member == &ThroughputStats::window && rates.steps == stats.run.steps;
    if (rates.steps == 0 || repeats || measured(kRateFigures, rates).empty()) continue;
    if (!has_padding) rates.work.padded_tokens.reset();
    const Ink usual = span.member == &ThroughputStats::warmup ? Ink::faint : Ink::plain;
    grid.add_row(row_with_rates({span.label, format_count(rates.steps),
                                 format_time(rates.wall, style.unicode)},
                                rates, {}),
                 span.member == &ThroughputStats::run ? Ink::bold : usual, span.help);
  }
  return grid;
}

Grid metered_grid(const Snapshot& snapshot) {
  std::vector<Grid::Column> columns{
      {.heading = "metered section", .left = true, .longest_name = 50},
      {.heading = "calls", .drop_order = 1}};
  for (const Figure& figure : kSectionFigures) columns.push_back(column_of(figure, 0));
  columns.push_back({.heading = "", .left = true});
  Grid grid(std::move(columns));
  for (const auto& [path, stats] : snapshot.sections) {
    if (!stats.throughput) continue;
    const SectionThroughput& rates = *stats.throughput;
    std::vector<std::string> cells{path_text(path), format_count(rates.calls)};
    for (const auto& figure : kSectionFigures) cells.push_back(figure.format(figure.value(rates)));
    if (rates.bound) cells.push_back(std::string(to_string(*rates.bound)) + "-bound");
    grid.add_row(std::move(cells));
  }
  return grid;
}

std::string basis_text(const Basis& basis, const Cost& declared, bool unicode) {
  const Peak& peak = basis.peak;
  std::string text = peak.device;
  if (declared.flops && !peak.dtype.empty())
    text += ", " + peak.dtype + (basis.dtype_assumed ? " (assumed)" : "");
  const auto add_peak = [&](const char* key, std::optional<double> value,
                            const std::string& source) {
    const Figure& rate = find_figure(kRateFigures, key);
    text += value ? ", peak " + rate.phrase(*value, unicode) + " (" + source + ")"
                  : ", no peak " + std::string(rate.label);
  };
  if (declared.flops) add_peak("tflops", ratio(peak.flops, 1e12), peak.flops_source);
  if (declared.bytes) add_peak("bytes_per_s", peak.bandwidth, peak.bandwidth_source);
  if (!basis.convention.empty()) text += "; FLOPs " + spelled_out(basis.convention, unicode);
  const bool lacking = (declared.flops && !peak.flops) || (declared.bytes && !peak.bandwidth);
  return format_count(basis.devices) + (unicode ? " × " : " x ") + printable(text, !unicode) +
         (lacking && !peak.hint.empty() ? "\n" + printable(peak.hint, !unicode) : "");
}

std::string basis_text(const Snapshot& snapshot, bool unicode) {
  const Work& work = snapshot.steps.work;
  Cost declared{.flops = work.flops ? work.flops : work.hardware_flops, .bytes = work.bytes};
  for (const auto& [path, stats] : snapshot.sections) {
    if (!stats.throughput) continue;
    accumulate(declared.flops, stats.throughput->tflops);
    accumulate(declared.bytes, stats.throughput->bytes_per_s);
  }
  const std::optional<Basis>& basis = snapshot.throughput.basis;
  return basis ? basis_text(*basis, declared, unicode) : "";
}

std::string basis_lines(std::string_view text, const TableStyle& style) {
  if (text.empty()) return "";
  const std::size_t end = text.find('\n');
  return wrapped("basis: " + std::string(text.substr(0, end)), style.width) +
         (end == std::string_view::npos ? "" : wrapped(text.substr(end + 1), style.width));
}

std::string abbreviations_in(std::string_view table, const TableStyle& style) {
  std::string text;
  for (const char* key : {"mfu", "hfu", "mbu"}) {
    const Figure& figure = find_figure(kRateFigures, key);
    if (table.find(std::string(" ") + figure.label) != std::string_view::npos)
      text += wrapped(figure.label + std::string(" = ") + figure.help, style.width);
  }
  return text;
}

std::string flops_note_text(const FlopsNote& note, bool unicode) {
  const char* label =
      note.partial
          ? "FLOPs and MFU (model FLOPs utilization) are too low, as the count is partial: "
          : "No FLOPs or MFU (model FLOPs utilization): ";
  return note.text.empty() ? "" : label + printable(note.text, !unicode);
}

std::string format_rates(const Snapshot& snapshot, const RowLimits& limits,
                         const TableStyle& style) {
  // Without FLOPs, bytes or phases, the opening line has said it all.
  const Work& work = snapshot.steps.work;
  const bool has_cost =
      work.flops || work.hardware_flops || work.bytes || work.prefill_tokens || work.decode_tokens;
  std::string text = has_cost ? throughput_grid(snapshot, style).paragraph(style) : "";
  text += metered_grid(snapshot).capped(limits.most_rows).paragraph(style);
  if (!text.empty())
    text += basis_lines(basis_text(snapshot, style.unicode), style) + abbreviations_in(text, style);
  const std::string note = flops_note_text(snapshot.throughput.flops_note, style.unicode);
  if (!note.empty()) text += (text.empty() ? "\n" : "") + wrapped(note, style.width);
  return text;
}

}  // namespace stepwatch::detail
