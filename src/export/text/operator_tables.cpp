// A profile of operators as text: the device's time, operators with their kernels, and products.
#include <algorithm>
#include <functional>
#include <map>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "export/operator_figures.hpp"
#include "export/text/report_parts.hpp"
#include "export/text/short_names.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostDeviceRanks = 8;

// One that is far above the whole says only that the file is wrong.
std::string share_cell(std::optional<double> share) {
  return share && *share < 100 ? format_percent(*share) : "";
}

std::optional<double> part_of(Seconds part, Seconds whole) {
  return finite_ratio(part.count(), whole.count());
}

std::string teraflops_cell(std::optional<double> rate) {
  return rate && *rate > 0 ? format_number(*rate / 1e12) : "";
}

Grid::Column bar_column() {
  return {.heading = "", .left = true, .drop_order = 1, .ink = Ink::accent};
}

std::size_t width_for_names(const TableStyle& style, std::size_t for_figures) {
  return std::clamp<std::size_t>(minus_or_zero(style.width, for_figures), 20, 96);
}

// Of a kernel, or of an operator with its kernels.
struct Launched {
  const std::string* name = nullptr;  // null for the kernels of no operator
  std::uint64_t count = 0;
  Seconds time{};
  std::vector<Launched> kernels{};
};

Launched launched(const KernelStats& kernel) { return {&kernel.name, kernel.count, kernel.total}; }

Launched without_operator(const OperatorProfile& profile) {
  std::map<std::string_view, Launched> owned;
  for (const OperatorStats& each : profile.operators) {
    for (const KernelStats& kernel : each.kernels) {
      accumulate(owned[kernel.name].count, kernel.count);
      owned[kernel.name].time += kernel.total;
    }
  }
  Launched rest;
  for (const KernelStats& kernel : profile.kernels) {
    const Launched& own = owned[kernel.name];
    if (kernel.count <= own.count) continue;
    const Seconds time = std::max(kernel.total - own.time, Seconds{});
    rest.kernels.push_back({&kernel.name, kernel.count - own.count, time});
    rest.time += time;
  }
  std::ranges::stable_sort(rest.kernels, std::greater(), &Launched::time);
  return rest;
}

template <class Items, class Time>
Seconds time_from(const Items& items, std::size_t first, Time time) {
  Seconds sum{};
  for (std::size_t at = first; at < items.size(); ++at) sum += std::invoke(time, items[at]);
  return sum;
}

class OperatorTables {
 public:
  OperatorTables(const OperatorProfile& profile, const TableStyle& style)
      : profile_(profile),
        style_(style),
        steps_(static_cast<double>(std::max<std::uint64_t>(profile.steps, 1))) {}

  [[nodiscard]] Grid device() const {
    Grid grid({{.heading = "device", .left = true, .longest_name = width_for_names(style_, 20)},
               {.heading = "share"},
               bar_column(),
               {.heading = "total"}});
    if (!profile_.device) return grid;
    const DeviceActivity& device = *profile_.device;
    const auto add = [&](const std::string& label, Seconds time, const char* help = "") {
      const std::optional<double> share = part_of(time, device.span);
      grid.add_row({label, share_cell(share), bar(share.value_or(0), style_.unicode),
                    time_cell(time, style_)},
                   Ink::plain, help);
    };
    grid.add_row({"first event to last", "", "", time_cell(device.span, style_)}, Ink::bold);
    add("busy", device.busy, "A kernel, a copy or a fill ran.");
    if (device.communication > Seconds{} || device.exposed_communication > Seconds{}) {
      add(std::string(branch(false)) + "exposed communication", device.exposed_communication,
          "A kernel of NCCL or RCCL ran, and no other kernel did.");
      add(std::string(branch(true)) + "overlapped communication",
          std::max(device.communication - device.exposed_communication, Seconds{}),
          "A kernel of NCCL or RCCL ran beside another kernel.");
    }
    add("idle", idle_time(device), "Nothing ran.");
    std::vector<IdleTime> causes = device.idle;
    std::erase_if(causes, [&](const IdleTime& idle) {
      return !style_.all && idle.time < device.span / 2000;
    });
    for (const IdleTime& idle : causes)
      add(branch(&idle == &causes.back()) + idle.cause, idle.time);
    return grid;
  }

  [[nodiscard]] Grid on_device() const {
    std::vector<Launched> all;
    for (const OperatorStats& each : profile_.operators) {
      if (!each.kernels.empty() || each.device > Seconds{})
        all.push_back({&each.name, each.count, each.device, to_vector(each.kernels, launched)});
    }
    if (Launched rest = without_operator(profile_); !rest.kernels.empty())
      all.push_back(std::move(rest));
    std::ranges::stable_sort(all, std::greater(), &Launched::time);
    const Seconds whole = time_from(all, 0, &Launched::time);

    Lines lines;
    const std::size_t operators = rows_for(all, &Launched::time, whole, {0.005, 8});
    for (std::size_t at = 0; at < operators; ++at) add_with_kernels(lines, all[at], whole);
    if (operators < all.size()) {
      lines.push_back({.label = format_count(all.size() - operators) + " more",
                       .cells = shares(time_from(all, operators, &Launched::time), whole),
                       .ink = Ink::faint});
    }
    return grid_of("operators and their kernels",
                   {{.heading = "share"},
                    bar_column(),
                    {.heading = "device",
                     .help = "The time of the kernels that this operator launched itself."},
                    {.heading = "calls", .drop_order = 2}},
                   lines, 26);
  }

  [[nodiscard]] Grid on_host() const {
    auto all = to_vector(profile_.operators, [](const OperatorStats& each) { return &each; });
    std::ranges::stable_sort(all, std::greater(), &OperatorStats::self);
    const Seconds whole = time_from(all, 0, &OperatorStats::self);
    const std::size_t shown =
        rows_for(all, &OperatorStats::self, whole, {0.005, profile_.device ? 5U : 12U});
    Lines lines;
    for (std::size_t at = 0; at < shown; ++at) {
      const OperatorStats& each = *all[at];
      lines.push_back({.name = &each.name,
                       .cells = shares(each.self, whole, {time(each.total), calls(each.count)})});
    }
    if (shown < all.size()) {
      lines.push_back({.label = format_count(all.size() - shown) + " more",
                       .cells = shares(time_from(all, shown, &OperatorStats::self), whole),
                       .ink = Ink::faint});
    }
    return grid_of(profile_.device ? "operators on the host" : "operators",
                   {{.heading = "share"},
                    bar_column(),
                    {.heading = "self", .help = "Without the operators that it calls."},
                    {.heading = "total", .drop_order = 2, .help = "With those that it calls."},
                    {.heading = "calls", .drop_order = 3}},
                   lines, 36);
  }

  [[nodiscard]] Grid products() const {
    std::vector<std::pair<const OperatorStats*, ProductStats>> all;
    for (const OperatorStats& each : profile_.operators) {
      if (each.product && flops_per_s(*each.product) > 0) all.emplace_back(&each, *each.product);
    }
    const auto time_of = [](const auto& entry) { return entry.second.time; };
    std::ranges::stable_sort(all, std::greater(), time_of);
    const std::size_t shown = rows_for(all, time_of, time_from(all, 0, time_of), {0.005, 5});
    Lines lines;
    for (std::size_t at = 0; at < shown; ++at) {
      const auto& [each, product] = all[at];
      lines.push_back(
          {.name = &each->name,
           .cells = {time(product.time), product.dtype, teraflops_cell(flops_per_s(product)),
                     teraflops_cell(product.peak_flops), share_cell(peak_share(product)),
                     each->shapes.empty() ? "" : each->shapes.front().shapes}});
    }
    if (shown < all.size()) {
      lines.push_back({.label = format_count(all.size() - shown) + " more",
                       .cells = {time(time_from(all, shown, time_of))},
                       .ink = Ink::faint});
    }
    return grid_of(
        "matmuls",
        {{.heading = "time", .drop_order = 4, .help = "With all that it calls."},
         {.heading = "dtype", .left = true, .drop_order = 3, .longest_name = 10},
         {.heading = "TFLOP/s"},
         {.heading = "peak", .drop_order = 2, .help = "In TFLOP/s, for that dtype."},
         {.heading = "of peak"},
         {.heading = "largest shapes", .left = true, .drop_order = 1, .longest_name = 44}},
        lines, 36);
  }

 private:
  // A row whose name is cut once all the names of its table are known.
  struct Line {
    std::string label{};  // before the name
    const std::string* name = nullptr;
    NamesOf kind = NamesOf::operators;
    std::vector<std::string> cells{};
    Ink ink = Ink::plain;
  };
  using Lines = std::vector<Line>;

  [[nodiscard]] const char* branch(bool is_last) const {
    if (style_.unicode) return is_last ? "└ " : "├ ";
    return is_last ? "` " : "| ";
  }
  [[nodiscard]] std::string time(Seconds sum) const { return time_cell(sum / steps_, style_); }
  [[nodiscard]] std::string calls(std::uint64_t count) const {
    return format_number(static_cast<double>(count) / steps_);
  }
  [[nodiscard]] std::vector<std::string> shares(Seconds part, Seconds whole,
                                                std::vector<std::string> more = {}) const {
    const std::optional<double> share = part_of(part, whole);
    more.insert(more.begin(),
                {share_cell(share), bar(share.value_or(0), style_.unicode), time(part)});
    return more;
  }

  // How many get a row: the first always, and the last rather than "1 more".
  template <class Items, class Time>
  [[nodiscard]] std::size_t rows_for(const Items& items, Time time, Seconds whole,
                                     RowLimits limits) const {
    std::size_t rows = 1;
    while (rows < std::min(items.size(), limits.most_rows) &&
           std::invoke(time, items[rows]) > whole * limits.least_share)
      ++rows;
    return style_.all || rows + 1 >= items.size() ? items.size() : rows;
  }

  void add_with_kernels(Lines& lines, const Launched& each, Seconds whole) const {
    const bool is_operator = each.name != nullptr;
    lines.push_back({.label = is_operator ? "" : "kernels with no operator",
                     .name = each.name,
                     .cells = shares(each.time, whole, {is_operator ? calls(each.count) : ""}),
                     .ink = Ink::bold});
    const std::vector<Launched>& kernels = each.kernels;
    const std::size_t shown =
        rows_for(kernels, &Launched::time, whole, {0.02, is_operator ? 4U : 10U});
    for (std::size_t at = 0; at < shown; ++at) {
      lines.push_back({.label = branch(at + 1 == kernels.size()),
                       .name = kernels[at].name,
                       .kind = NamesOf::kernels,
                       .cells = shares(kernels[at].time, whole, {calls(kernels[at].count)})});
    }
    if (shown == kernels.size()) return;
    lines.push_back({.label = branch(true) + format_count(kernels.size() - shown) + " more",
                     .cells = shares(time_from(kernels, shown, &Launched::time), whole),
                     .ink = Ink::faint});
  }

  [[nodiscard]] Grid grid_of(const std::string& heading, std::vector<Grid::Column> columns,
                             const Lines& lines, std::size_t for_figures) const {
    const std::size_t width = width_for_names(style_, for_figures);
    const std::string titled = heading + (profile_.steps > 0 ? ", per step" : "");
    columns.insert(columns.begin(), {.heading = cropped(titled, width), .left = true});
    std::map<NamesOf, std::vector<std::string_view>> names;
    for (const Line& line : lines) {
      if (line.name != nullptr) names[line.kind].emplace_back(*line.name);
    }
    const auto operators =
        short_names(names[NamesOf::operators], NamesOf::operators, width, style_.unicode);
    const auto kernels =
        short_names(names[NamesOf::kernels], NamesOf::kernels, width - 2, style_.unicode);
    Grid grid(std::move(columns));
    for (Line line : lines) {
      if (line.name != nullptr)
        line.label += (line.kind == NamesOf::kernels ? kernels : operators).at(*line.name);
      line.cells.insert(line.cells.begin(), line.label);
      grid.add_row(std::move(line.cells), line.ink, line.name != nullptr ? line.name->c_str() : "");
    }
    return grid;
  }

  const OperatorProfile& profile_;
  const TableStyle& style_;
  double steps_;
};

// "steps 120 to 122, as a slowdown began"
std::string steps_and_reason(const OperatorProfile& profile) {
  using Reason = OperatorProfile::Reason;
  if (profile.reason == Reason::trace) {
    return profile.steps == 0
               ? "the whole trace, not only its steps"
               : "the trace's " +
                     (profile.steps == 1 ? "one step" : counted(profile.steps, "step"));
  }
  const std::string first = format_count(profile.first_step);
  std::string text = profile.steps == 0 ? "a part of step " + first : "step " + first;
  if (profile.steps > 1)
    text = "steps " + first + " to " + format_count(profile.first_step + profile.steps - 1);
  if (profile.reason == Reason::usual) return text + ", profiled just after the warm-up";
  return text + (profile.reason == Reason::slowdown ? ", profiled in a slowdown"
                                                    : ", profiled on request");
}

std::string why_no_rates(const OperatorProfile& profile) {
  const std::vector<OperatorStats>& all = profile.operators;
  if (all.empty()) return profile.kernels.empty() ? " No operator or kernel was recorded." : "";
  if (std::ranges::none_of(all, [](const auto& each) { return each.elements || each.product; }))
    return " Shapes were not recorded, so matrix multiplications have no FLOP/s.";
  for (const OperatorStats& each : all) {
    if (each.product && !each.product->peak_flops)
      return " No " + cropped(each.product->dtype, 10) + " peak is known for this device.";
  }
  return "";
}

// `own` is one of the profiles that `sum` is of.
std::string profile_sentences(const OperatorProfile& own, const OperatorProfile& sum,
                              std::size_t processes, bool unicode) {
  std::string text = "These tables cover " + steps_and_reason(own);
  if (sum.device && !sum.device->name.empty())
    text += ", on " + cropped(printable(sum.device->name, !unicode), 60);
  text += '.';
  if (processes > 1) {
    text += (sum.steps > 0 ? " Figures per step are means, and totals are sums, over "
                           : " Figures are sums over ") +
            counted(processes, "process") + ".";
  }
  if (sum.steps > 0 && sum.wall > Seconds{}) {
    text += " With the profiler on, a step took " +
            format_time(sum.wall / static_cast<double>(sum.steps), unicode) + ".";
  }
  if (own.cost > Seconds{})
    text += " Profiling added " + format_time(own.cost, unicode) + " to the run.";
  return text + (sum.note.empty() ? "" : " " + sum.note) + why_no_rates(sum);
}

std::string operator_paragraphs(const std::string& sentences, const std::vector<TitledGrid>& grids,
                                const TableStyle& style) {
  std::string text = inked("Operators and kernels", Ink::bold, style) + "\n" +
                     wrapped(printable(sentences, !style.unicode), style.width, 0);
  for (const TitledGrid& each : grids) text += each.grid.paragraph(style);
  return text;
}

std::vector<TitledGrid> grids_of_profile(const OperatorProfile& profile, const TableStyle& style) {
  const OperatorTables tables(profile, style);
  return {{"The device's time", tables.device()},
          {"On the device", tables.on_device()},
          {"On the host", tables.on_host()},
          {"Matrix multiplications against the peak", tables.products()}};
}

// With many ranks, those that compute for longest and for least.
Grid device_rank_grid(const Run& run, const TableStyle& style) {
  std::vector<std::pair<int, DeviceActivity>> ranks;
  for (const Rank& rank : run.ranks) {
    if (const auto device = device_of(run, rank)) ranks.emplace_back(rank.rank, *device);
  }
  if (ranks.size() < 2) ranks.clear();
  const auto computing = [](const auto& rank) {
    return std::max(rank.second.busy - rank.second.exposed_communication, Seconds{});
  };
  const std::size_t left_out = style.all ? 0 : minus_or_zero(ranks.size(), kMostDeviceRanks);
  if (left_out > 0) {
    std::ranges::stable_sort(ranks, std::greater(), computing);
    ranks.erase(ranks.begin() + kMostDeviceRanks - 2, ranks.end() - 2);
  }
  Grid grid(
      {{.heading = "device of rank", .left = true},
       {.heading = "span", .drop_order = 3},
       {.heading = "busy"},
       {.heading = "computing", .drop_order = 2, .help = "Busy time minus exposed communication."},
       {.heading = "exposed communication", .drop_order = 4},
       {.heading = "idle"},
       {.heading = "main cause of idle", .left = true, .drop_order = 1, .longest_name = 40}});
  for (const auto& rank : ranks) {
    if (left_out > 0 && &rank == &ranks[kMostDeviceRanks - 2])
      grid.add_row({format_count(left_out) + " more"}, Ink::faint);
    const DeviceActivity& device = rank.second;
    grid.add_row({std::to_string(rank.first), time_cell(device.span, style),
                  time_cell(device.busy, style), time_cell(computing(rank), style),
                  time_cell(device.exposed_communication, style), share_cell(idle_share(device)),
                  device.idle.empty() ? "" : device.idle.front().cause});
  }
  return grid;
}

}  // namespace

std::vector<TitledGrid> operator_grids(const Run& run, const TableStyle& style) {
  if (!run.operators) return {};
  std::vector<TitledGrid> grids = grids_of_profile(*run.operators, style);
  grids.insert(grids.begin() + 1, {"By rank", device_rank_grid(run, style)});
  return grids;
}

std::string operator_sentences(const Run& run, bool unicode) {
  if (!run.operators) return "";
  std::vector<const Process*> profiled;
  for (const Process& process : run.processes) {
    if (!process.operator_profiles.empty()) profiled.push_back(&process);
  }
  if (profiled.empty()) return profile_sentences(*run.operators, *run.operators, 1, unicode);
  const std::vector<OperatorProfile>& profiles = profiled.front()->operator_profiles;
  const OperatorProfile* shown = shown_profile(profiles);
  const std::string text = profile_sentences(*shown, *run.operators, profiled.size(), unicode);
  std::vector<std::string> others;
  for (const OperatorProfile& other : profiles) {
    if (&other != shown)
      others.push_back(steps_and_reason(other) + " at a cost of " +
                       format_time(other.cost, unicode));
  }
  return text + (others.empty() ? "" : " The JSON also has " + join(others, "; ") + ".");
}

std::string format_operators(const Run& run, const TableStyle& style) {
  if (!run.operators) return "";
  return "\n" + operator_paragraphs(operator_sentences(run, style.unicode),
                                    operator_grids(run, style), style);
}

std::string format_operators(const OperatorProfile& profile, const TableStyle& style) {
  return operator_paragraphs(profile_sentences(profile, profile, 1, style.unicode),
                             grids_of_profile(profile, style), style);
}

}  // namespace stepwatch::detail
