#include "export/breakdown.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "data/steps/step_rows.hpp"

namespace stepwatch::detail {
namespace {

Seconds children_weight(const BreakdownRow& row) {
  Seconds sum{};
  for (const BreakdownRow& child : row.children) sum += child.weight();
  return sum;
}

BreakdownRow derived_row(std::string name, std::optional<Seconds> total = std::nullopt) {
  BreakdownRow row;
  row.name = std::move(name);
  row.derived = true;
  row.total = total;
  return row;
}

BreakdownRow unattributed_row(Seconds total, const Gaps& gaps) {
  BreakdownRow row = derived_row("unattributed", total);
  for (const auto& [place, time] : gaps) row.children.push_back(derived_row(place, time));
  std::ranges::stable_sort(row.children, std::greater(), &BreakdownRow::weight);
  return row;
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
  row.total = timing.total();
  row.self = timing.self();
  row.calls = timing.count();
  row.samples = &timing;
}

void arrange(BreakdownRow& row) {
  for (BreakdownRow& child : row.children) arrange(child);
  std::ranges::stable_sort(row.children, std::greater(), &BreakdownRow::weight);
  if (row.total && !row.self && !row.derived) {
    row.self = std::max(*row.total - children_weight(row), Seconds{});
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
  root.total = children_weight(root);
  return root;
}

BreakdownRow inside_steps(const Snapshot& snapshot) {
  const StepStats& steps = snapshot.steps;
  BreakdownRow root = derived_row("step");
  for (const auto& [path, share] : steps.split) {
    BreakdownRow& row = row_at(root, path);
    const SectionStats* stats = snapshot.find(path);
    const Timing* own = stats != nullptr && share.calls > 0 ? &stats->stepping_thread : nullptr;
    row.samples = own;
    row.device = share.device;
    row.total = share.time;
    row.calls = share.calls;
    const bool whole = own != nullptr && own->count() == share.calls &&
                       std::chrono::abs(own->total() - share.time) <= share.time * 1e-6;
    if (whole) row.self = own->self();
  }
  arrange(root);
  root.children.push_back(unattributed_row(steps.unattributed, steps.gaps));
  if (steps.overlap > Seconds{}) root.children.push_back(derived_row("overlap", -steps.overlap));
  root.total = steps.total();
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
    // Such as the zero_grad after the last step.
    const bool is_leftover = found != snapshot.steps.split.end() &&
                             timing.total() - inside.time < snapshot.steps.total() / 1000;
    if (is_leftover) continue;
    BreakdownRow& row = row_at(root, path);
    if (found == snapshot.steps.split.end()) {
      fill(row, timing);
      if (stats.device.count() > 0 && timing.count() == stats.count())
        row.device = stats.device.total();
    } else {
      row.total = std::max(timing.total() - inside.time, Seconds{});
      row.calls = timing.count() - inside.calls;
    }
  }
  arrange(root);
  if (const Gaps& gaps = snapshot.steps.gaps_outside; !gaps.empty())
    root.children.push_back(unattributed_row(total_of(gaps), gaps));
  root.total = children_weight(root);
  return root;
}

}  // namespace

Seconds BreakdownRow::weight() const { return total ? *total : children_weight(*this); }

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
  return roots;
}

}  // namespace stepwatch::detail
