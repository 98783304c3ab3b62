#include "export/text/rates_table.hpp"

#include <stepwatch/snapshot.hpp>

#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "export/text/grid.hpp"

namespace stepwatch::detail {
namespace {

std::string step_rates(const ThroughputStats& stats, const TableStyle& style) {
  Grid grid({{.heading = "throughput", .left = true},
             {.heading = "steps", .drop_order = 3},
             {.heading = "time", .drop_order = 2},
             {.heading = "tokens/s"},
             {.heading = "padded/s", .drop_order = 1},
             {.heading = "TFLOP/s"},
             {.heading = "MFU"},
             {.heading = "HFU"},
             {.heading = "GB/s", .drop_order = 4},
             {.heading = "MBU"}});
  const bool has_padding = stats.run.work.padded_tokens != stats.run.work.tokens ||
                           stats.warmup.work.padded_tokens != stats.warmup.work.tokens;
  const auto add = [&](const char* name, const Rates& rates, Ink ink) {
    if (rates.steps == 0) return;
    grid.add_row({name, format_count(rates.steps), format_time(rates.wall, style.unicode),
                  number_cell(rates.tokens_per_s()),
                  has_padding ? number_cell(rates.padded_tokens_per_s()) : "",
                  number_cell(rates.tflops()), share_cell(rates.mfu()), share_cell(rates.hfu()),
                  number_cell(ratio(rates.bytes_per_s(), 1e9)), share_cell(rates.mbu())},
                 ink);
  };
  add("run", stats.run, Ink::bold);
  if (stats.window.steps != stats.run.steps) add("window", stats.window, Ink::plain);
  add("now", stats.now, Ink::plain);
  add("warm-up", stats.warmup, Ink::faint);
  return "\n" + grid.render(style);
}

std::string section_rates(const Snapshot& snapshot, const TableStyle& style, Cost& declared) {
  Grid grid({{.heading = "metered section", .left = true},
             {.heading = "calls", .drop_order = 1},
             {.heading = "TFLOP/s"},
             {.heading = "MFU"},
             {.heading = "GB/s"},
             {.heading = "MBU"},
             {.heading = "", .left = true}});
  bool any = false;
  for (const auto& [path, stats] : snapshot.sections) {
    if (!stats.throughput) continue;
    const SectionThroughput& rates = *stats.throughput;
    any = true;
    accumulate(declared.flops, rates.tflops);
    accumulate(declared.bytes, rates.bytes_per_s);
    grid.add_row({shortened(printable(path, !style.unicode), 50), format_count(rates.calls),
                  number_cell(rates.tflops), share_cell(rates.mfu),
                  number_cell(ratio(rates.bytes_per_s, 1e9)), share_cell(rates.mbu),
                  rates.bound ? std::string(to_string(*rates.bound)) + "-bound" : ""});
  }
  return any ? "\n" + grid.render(style) : "";
}

}  // namespace

std::string number_cell(std::optional<double> value) { return value ? format_number(*value) : ""; }

std::string share_cell(std::optional<double> share) { return share ? format_percent(*share) : ""; }

std::string basis_lines(const Basis& basis, const Cost& declared, const TableStyle& style) {
  const Peak& peak = basis.peak;
  std::string text = "basis: " + format_count(basis.devices) + (style.unicode ? " × " : " x ") +
                     printable(peak.device, !style.unicode);
  std::string rest;
  if (declared.flops && !peak.dtype.empty())
    rest += ", " + peak.dtype + (basis.dtype_assumed ? " (assumed)" : "");
  const auto add_peak = [&](std::optional<double> value, const std::string& unit,
                            const std::string& source) {
    rest += value ? ", peak " + format_number(*value) + " " + unit + " (" + source + ")"
                  : ", no peak " + unit;
  };
  if (declared.flops) add_peak(ratio(peak.flops, 1e12), "TFLOP/s", peak.flops_source);
  if (declared.bytes) add_peak(ratio(peak.bandwidth, 1e9), "GB/s", peak.bandwidth_source);
  if (!basis.convention.empty()) rest += "; FLOPs " + basis.convention;
  text = wrapped(text + printable(rest, !style.unicode), style.width);
  const bool lacking = (declared.flops && !peak.flops) || (declared.bytes && !peak.bandwidth);
  if (lacking && !peak.hint.empty())
    text += wrapped(printable(peak.hint, !style.unicode), style.width);
  return text;
}

std::string format_rates(const Snapshot& snapshot, const TableStyle& style) {
  const Work& work = snapshot.steps.work;
  Cost declared{.flops = work.flops ? work.flops : work.hardware_flops, .bytes = work.bytes};
  std::string text = declared.flops || declared.bytes ? step_rates(snapshot.throughput, style) : "";
  text += section_rates(snapshot, style, declared);
  if (const std::optional<Basis>& basis = snapshot.throughput.basis; basis && !text.empty())
    text += basis_lines(*basis, declared, style);
  if (const FlopsNote& note = snapshot.throughput.flops_note; !note.text.empty()) {
    const char* label =
        note.partial ? "FLOPs and MFU are too low, as the count is partial: " : "No FLOPs or MFU: ";
    text += (text.empty() ? "\n" : "") +
            wrapped(label + printable(note.text, !style.unicode), style.width);
  }
  return text;
}

}  // namespace stepwatch::detail
