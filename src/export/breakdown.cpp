#include "export/breakdown.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/lists.hpp"
#include "base/units.hpp"
#include "data/steps/device_shares.hpp"
#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {
namespace {

Seconds children_total(const BreakdownRow& row) {
  Seconds sum{};
  for (const BreakdownRow& child : row.children)
    sum += child.total ? *child.total : children_total(child);
  return sum;
}

template <class Map>
auto value_or_zero(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type() : found->second;
}

BreakdownRow derived_row(std::string name, std::optional<Seconds> total = std::nullopt,
                         Seconds weight = {}) {
  BreakdownRow row;
  row.name = std::move(name);
  row.derived = true;
  row.total = total;
  row.weight = weight;
  return row;
}

void sort_children(BreakdownRow& row) {
  std::ranges::stable_sort(row.children, std::greater(), [](const BreakdownRow& child) {
    return std::pair(child.weight, child.total);
  });
}

void add_gap_rows(BreakdownRow& unattributed, const Gaps& totals, const Gaps& weights) {
  for (const auto& [place, time] : totals)
    unattributed.children.push_back(derived_row(place, time, value_or_zero(weights, place)));
  sort_children(unattributed);
  const Seconds rest = unattributed.total.value_or(Seconds{}) - total_of(totals);
  if (totals.empty() || rest < std::chrono::microseconds(1)) return;
  unattributed.children.push_back(
      derived_row("elsewhere", rest, std::max(unattributed.weight - total_of(weights), Seconds{})));
}

void set_shares(BreakdownRow& row, Seconds whole) {
  if (row.total && whole > Seconds{}) row.share = row.weight / whole;
  for (BreakdownRow& child : row.children) set_shares(child, whole);
}

// Paths must come in order, so that the row to extend is always the last.
BreakdownRow& row_at(BreakdownRow& root, const Path& path) {
  BreakdownRow* row = &root;
  for (const std::string& name : path) {
    if (row->children.empty() || row->children.back().name != name)
      row->children.emplace_back().name = name;
    row = &row->children.back();
  }
  return *row;
}

void fill(BreakdownRow& row, const Timing& timing) {
  row.total = row.weight = timing.total();
  row.self = timing.self();
  row.calls = timing.count();
  row.samples = &timing;
}

void arrange(BreakdownRow& row) {
  for (BreakdownRow& child : row.children) arrange(child);
  sort_children(row);
  if (!row.total) {
    for (const BreakdownRow& child : row.children) row.weight += child.weight;
  } else if (!row.self && !row.derived) {
    row.self = std::max(*row.total - children_total(row), Seconds{});
  }
}

template <class Pick>
BreakdownRow group(std::string name, const Snapshot& snapshot, Pick pick) {
  BreakdownRow root = derived_row(std::move(name));
  for (const auto& [path, stats] : snapshot.sections) {
    const Timing& timing = std::invoke(pick, stats);
    // Device time is not kept by thread, so it is shown where all of the path's calls are.
    const bool has_device = stats.device.count() > 0 && timing.count() == stats.count() &&
                            (timing.count() > 0 || snapshot.steps.count() == 0);
    if (timing.count() > 0) fill(row_at(root, path), timing);
    if (has_device) row_at(root, path).device = stats.device.total();
  }
  arrange(root);
  root.total = root.weight;
  return root;
}

bool is_alike(std::optional<Seconds> time, Seconds other) {
  return time && std::chrono::abs(*time - other) <= other / 50;
}

// Calls are timed by the host and on their streams, and the timeline may be either's or neither's.
const Distribution* calls_on_timeline(const StepShare& steady, const SectionStats& stats) {
  if (is_alike(steady.device, steady.time)) return &stats.device;
  return is_alike(steady.host, steady.time) ? &stats.stepping_thread : nullptr;
}

Seconds host_unattributed(const StepStats& steps) {
  Seconds rest = steps.host.value_or(Seconds{});
  for (const auto& [path, share] : steps.split)
    rest -= path.size() == 1 ? share.host.value_or(Seconds{}) : Seconds{};
  return rest < std::chrono::nanoseconds(1) ? Seconds{} : rest;
}

BreakdownRow inside_steps(const Snapshot& snapshot) {
  const StepStats& steps = snapshot.steps;
  const StepStats& steady = steps.steady_or_all();
  BreakdownRow root = derived_row("step", steps.total(), steady.total());
  const bool shows_device = device_time_differs(steady);
  for (const auto& [path, share] : steps.split) {
    BreakdownRow& row = row_at(root, path);
    const StepShare in_steady = value_or_zero(steady.split, path);
    if (shows_device) row.device = share.device;
    row.host = share.host;
    row.total = share.time;
    row.weight = in_steady.time;
    row.calls = share.calls;
    const SectionStats* stats = snapshot.find(path);
    if (stats == nullptr || share.calls == 0) continue;
    const Timing& own = stats->stepping_thread;
    row.samples =
        steps.host ? calls_on_timeline(in_steady.calls > 0 ? in_steady : share, *stats) : &own;
    const bool whole = !steps.host && own.count() == share.calls &&
                       std::chrono::abs(own.total() - share.time) <= share.time * 1e-6;
    if (whole) row.self = own.self();
  }
  arrange(root);
  root.children.push_back(derived_row("unattributed", steps.unattributed, steady.unattributed));
  add_gap_rows(root.children.back(), steps.gaps, steady.gaps);
  if (steps.host) root.children.back().host = host_unattributed(steps);
  if (steps.overlap > Seconds{})
    root.children.push_back(derived_row("overlap", -steps.overlap, Seconds{} - steady.overlap));
  root.host = steps.host;
  root.calls = steps.count();
  root.samples = &steps;
  return root;
}

BreakdownRow outside_steps(const Snapshot& snapshot) {
  BreakdownRow root = derived_row("outside steps");
  for (const auto& [path, stats] : snapshot.sections) {
    const Timing& timing = stats.stepping_thread;
    const auto found = snapshot.steps.split.find(path);
    const StepShare inside = found == snapshot.steps.split.end() ? StepShare{} : found->second;
    // Overflow inside another section is missing from the split, and may well be inside a step.
    if (timing.count() <= inside.calls || path.front() == kOverflowName) continue;
    const Seconds outside = timing.total() - (inside.host ? *inside.host : inside.time);
    // Such as the zero_grad after the last step.
    const bool is_leftover =
        found != snapshot.steps.split.end() && outside < snapshot.steps.total() / 1000;
    if (is_leftover) continue;
    BreakdownRow& row = row_at(root, path);
    if (found == snapshot.steps.split.end()) {
      fill(row, timing);
      if (stats.device.count() > 0 && timing.count() == stats.count())
        row.device = stats.device.total();
    } else {
      row.total = row.weight = std::max(outside, Seconds{});
      row.calls = timing.count() - inside.calls;
    }
    if (!snapshot.steps.host) continue;
    row.host = row.total;
    row.total = row.weight =
        std::max(snapshot.steps.on_timeline(path, timing.total()) - inside.time, Seconds{});
    row.self.reset();
    if (is_alike(row.device, row.weight)) row.device.reset();
    if (!is_alike(row.host, row.weight)) row.samples = nullptr;
  }
  arrange(root);
  if (const Gaps& gaps = snapshot.steps.gaps_outside; !gaps.empty()) {
    root.children.push_back(derived_row("unattributed", total_of(gaps), total_of(gaps)));
    add_gap_rows(root.children.back(), gaps, gaps);
  }
  root.total = root.weight = children_total(root);
  return root;
}

}  // namespace

std::vector<BreakdownRow> break_down(const Snapshot& snapshot) {
  std::vector<BreakdownRow> roots;
  if (snapshot.steps.count() == 0) {
    roots.push_back(group("all sections", snapshot, std::identity()));
  } else {
    roots.push_back(inside_steps(snapshot));
    roots.push_back(outside_steps(snapshot));
    roots.push_back(group("other threads", snapshot, &SectionStats::other_threads));
    roots.push_back(group("other processes", snapshot, &SectionStats::other_processes));
  }
  std::erase_if(roots, [](const BreakdownRow& root) { return root.children.empty(); });
  for (BreakdownRow& root : roots) set_shares(root, root.weight);
  return roots;
}

std::string breakdown_note(const Snapshot& snapshot) {
  const StepStats& steps = snapshot.steps;
  std::vector<std::string> notes;
  if (steps.steady_or_all().count() < steps.count()) {
    notes.push_back("The share column covers the " + counted(steps.steady->count(), "steady step") +
                    ", and the totals and calls cover all " + format_count(steps.count()) + ".");
  }
  if (steps.host)
    notes.emplace_back(
        "From the first step to the last, every column but host shows the device's timeline.");
  if (steps.pending > 0) {
    notes.push_back("The host's times stand in for " + counted(steps.pending, "step") +
                    " that the device has not finished.");
  }
  return join(notes, " ");
}

}  // namespace stepwatch::detail
