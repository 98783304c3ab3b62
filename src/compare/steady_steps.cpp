#include "compare/steady_steps.hpp"

#include <algorithm>
#include <iterator>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "format/run_file.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kMostSteadyBlocks = 512;

std::uint64_t covered_from(const std::set<std::pair<std::uint64_t, std::uint64_t>>& ranges,
                           std::uint64_t reached) {
  std::uint64_t covered = 0;
  for (const auto& [first, end] : ranges) {
    covered += minus_or_zero(end, std::max(first, reached));
    reached = std::max(reached, end);
  }
  return covered;
}

}  // namespace

SteadySteps::SteadySteps(const Run& run, std::optional<std::uint64_t> warmup, std::set<Path> aside)
    : aside_paths_(std::move(aside)), is_on_timeline_(run.snapshot.steps.host.has_value()) {
  std::set<std::pair<std::uint64_t, std::uint64_t>> whole;
  std::uint64_t last = 0;
  for (const Process& process : run.processes) {
    if (process.step_count == 0) continue;
    whole.emplace(process.first_step, process.first_step + process.step_count);
    last = std::max(last, process.first_step + process.step_count);
  }
  if (whole.empty()) return;
  all_steps_ = covered_from(whole, 0);
  steps_to_a_block_ = 1 + (minus_or_zero(last, 1) / kMostSteadyBlocks);

  read(run, warmup);
  is_all_warmup_ = blocks_.empty();
  if (is_all_warmup_) read(run, 0);
  leave_out_waits_for_aside();
  if (!warmup && !is_all_warmup_) drop_settling_blocks();
  block_starts_ = to_vector(blocks_, [](const auto& each) { return each.first; });

  double of_all_ranks = 0;
  for (const auto& [first, block] : blocks_) of_all_ranks += block.steps;
  // Without ranks, only their clocks tell whether processes ran together or in turn.
  const bool is_numbered =
      !run.spread.empty() || std::ranges::any_of(run.processes, &Process::first_step);
  const StepStats& all = run.snapshot.steps;
  side_by_side_ = (!is_numbered ? ratio(all.finished_total().count(), all.wall.count())
                                : ratio(of_all_ranks, static_cast<double>(steps())))
                      .value_or(1);
}

void SteadySteps::count_prefill_and_decode_tokens() {
  for (auto& [first, block] : blocks_) {
    Work& work = block.work;
    work.tokens = work.prefill_tokens.value_or(0) + work.decode_tokens.value_or(0);
  }
}

void SteadySteps::read(const Run& run, std::optional<std::uint64_t> warmup) {
  for (const Process& process : run.processes) {
    if (process.step_count > 0) read_process(process, warmup);
  }
}

// Each process warms up, also after a restart. A running one may have more steps than `process`.
void SteadySteps::read_process(const Process& process, std::optional<std::uint64_t> warmup) {
  std::vector<PathId> ids{kRootPath};
  std::map<std::uint64_t, Block*> block_from_index;  // for device time that comes late
  std::map<Block*, double> left_out;
  std::optional<std::uint64_t> first_index;
  std::optional<std::uint64_t> first_kept;
  std::uint64_t end = 0;
  RunFile file;
  const auto take = [&](const StepRow& row, const PathList& paths) {
    number_paths(paths, ids);
    if (row.count == 0) {
      const auto after = block_from_index.upper_bound(row.index);
      Block* block = after != block_from_index.begin() ? std::prev(after)->second : nullptr;
      if (block != nullptr) add_row(row, ids, *block);
      return;
    }
    first_index = first_index.value_or(row.index);
    const std::uint64_t own = minus_or_zero(row.index, *first_index);
    if ((warmup ? own < *warmup : file.recorded.is_warmup(row)) || own >= process.step_count)
      return;
    const std::uint64_t step = process.first_step + own;
    first_kept = first_kept.value_or(step);
    end = step + row.count;
    if (row.excluded) {
      block_from_index.emplace(row.index, nullptr);
      return;
    }
    Block& block = blocks_[step - (step % steps_to_a_block_)];
    if (block_from_index.empty() || block_from_index.rbegin()->second != &block)
      block_from_index.emplace(row.index, &block);
    left_out[&block] += add_row(row, ids, block);
  };
  read_more(process.file, file, {.row = take}, process.converted_trace.get());
  if (!first_kept) return;
  for (const auto& [block, seconds] : left_out) {
    block->ranks += process.rank ? 1 : 0;
    block->left_out += seconds;
    block->most_left_out = std::max(block->most_left_out, seconds);
  }
  ranges_.emplace(*first_kept, end);
  KeptSteps& kept = kept_[process.file];
  kept.zero = first_index.value_or(0);
  kept.first = kept.zero + *first_kept - process.first_step;
  kept.end = kept.zero + end - process.first_step;
  for (const auto& [index, block] : block_from_index) {
    if (block == nullptr) kept.excluded.insert(index);
  }
}

void SteadySteps::number_paths(const PathList& own, std::vector<PathId>& ids) {
  while (ids.size() < own.size()) {
    const PathEntry& entry = own[ids.size()];
    const PathId parent = ids.at(entry.parent);
    const auto [known, is_new] =
        ids_.emplace(std::pair(parent, entry.name), static_cast<PathId>(paths_.size()));
    ids.push_back(known->second);
    if (!is_new) continue;
    paths_.push_back({.parent = parent, .name = entry.name});
    if (entry.kind == PathKind::gap) gaps_.insert(known->second);
    const Path path = names_of(paths_, known->second);
    if (aside_paths_.contains(path)) aside_.insert(known->second);
    if (stage_of(path) == Stage::communication) collectives_.insert(known->second);
  }
}

// Gives the seconds that are left out: those aside, and the pause before the row.
double SteadySteps::add_row(const StepRow& row, const std::vector<PathId>& ids,
                            Block& block) const {
  const double aside = add_shares(row.split, ids, block.split);
  const DeviceTimeline* timeline = row.timeline.get();
  add_shares(timeline != nullptr ? timeline->host.split : row.split, ids, block.host);
  add_shares(row.device, ids, block.device);
  add_aside_of_pause(row.pause, ids, block.split);
  add_aside_of_pause(timeline != nullptr ? timeline->host_pause : row.pause, ids, block.host);
  const double total = to_seconds(row.total_ns).count();
  const double overlap = to_seconds(row.overlap_ns).count();
  // An `add` of time from elsewhere was counted twice, and so not all of it is the step's.
  const double counted_twice = std::min(aside, overlap);
  block.steps += static_cast<double>(row.count);
  block.seconds += std::max(total - aside + counted_twice, 0.0);
  block.unattributed += to_seconds(row.unattributed_ns).count();
  block.overlap += overlap - counted_twice;
  merge(block.work, row.work);
  return aside + to_seconds(row.pause.ns).count();
}

// Gives the seconds that are aside.
double SteadySteps::add_shares(const Shares& shares, const std::vector<PathId>& ids,
                               PathSeconds& sums) const {
  double aside = 0;
  for (const Share& share : shares) {
    const PathId id = ids[share.path];
    if (gaps_.contains(id)) continue;
    const double seconds = to_seconds(share.ns).count();
    sums[id] += seconds;
    if (!aside_.contains(id)) continue;
    aside += seconds;
    shorten_sections_round(id, seconds, sums);
  }
  return aside;
}

void SteadySteps::shorten_sections_round(PathId id, double by, PathSeconds& sums) const {
  for (PathId outer = paths_[id].parent; outer != kRootPath; outer = paths_[outer].parent) {
    if (const auto sum = sums.find(outer); sum != sums.end())
      sum->second = std::max(sum->second - by, 0.0);
  }
}

void SteadySteps::add_aside_of_pause(const TimeSplit& pause, const std::vector<PathId>& ids,
                                     PathSeconds& sums) const {
  for (const Share& share : pause.split) {
    const PathId id = ids[share.path];
    if (is_in_aside(id)) sums[id] += to_seconds(share.ns).count();
  }
}

// While one rank evaluates or saves, the others wait in a collective of that step or of the next.
void SteadySteps::leave_out_waits_for_aside() {
  double from_before = 0;
  for (auto& [first, block] : blocks_) {
    const double own = std::max((block.ranks * block.most_left_out) - block.left_out, 0.0);
    const double waited = shorten_waits(block.split, from_before + own);
    shorten_waits(block.host, waited);
    block.seconds = std::max(block.seconds - waited, 0.0);
    from_before = std::min(own, from_before + own - waited);
  }
}

// Gives by how much it could.
double SteadySteps::shorten_waits(PathSeconds& sums, double by) const {
  double taken = 0;
  for (const PathId id : collectives_) {
    const auto sum = sums.find(id);
    if (sum == sums.end()) continue;
    const double own = std::min(sum->second, by - taken);
    sum->second -= own;
    shorten_sections_round(id, own, sums);
    taken += own;
  }
  return taken;
}

bool SteadySteps::is_in_aside(PathId id) const {
  while (id != kRootPath && !aside_.contains(id)) id = paths_[id].parent;
  return id != kRootPath;
}

void SteadySteps::drop_settling_blocks() {
  const auto means =
      to_vector(blocks_, [](const auto& each) { return each.second.seconds / each.second.steps; });
  const auto cut = static_cast<std::ptrdiff_t>(unsettled_start(means));
  if (cut > 0) first_step_ = blocks_.erase(blocks_.begin(), std::next(blocks_.begin(), cut))->first;
}

std::uint64_t SteadySteps::steps_from(std::uint64_t first) const {
  return covered_from(ranges_, first);
}

std::optional<MeanEstimate> SteadySteps::estimate(
    const std::function<Measured(const Block&)>& measure) const {
  std::optional<MeanEstimate> found =
      estimate_mean(to_vector(blocks_, [&](const auto& each) { return measure(each.second); }));
  if (found && is_all_warmup_) found->variance.reset();
  return found;
}

std::optional<MeanEstimate> SteadySteps::mean_of(double Block::* member) const {
  return estimate([&](const Block& block) { return Measured{block.*member, block.steps}; });
}

std::optional<MeanEstimate> SteadySteps::per(std::optional<double> Work::* unit) const {
  return estimate([&](const Block& block) { return time_of(block, unit); });
}

Measured SteadySteps::time_of(const Block& block, std::optional<double> Work::* unit) const {
  if (unit == nullptr) return {block.seconds, block.steps};
  return {block.seconds / side_by_side_, (block.work.*unit).value_or(0)};
}

std::vector<Measured> SteadySteps::block_times(std::optional<double> Work::* unit) const {
  return to_vector(blocks_, [&](const auto& each) { return time_of(each.second, unit); });
}

std::optional<std::size_t> SteadySteps::block_of(const Process& process, std::uint64_t index,
                                                 Path section) const {
  const auto found = kept_.find(process.file);
  if (found == kept_.end()) return std::nullopt;
  const KeptSteps& kept = found->second;
  if (index < kept.first || index >= kept.end || kept.excluded.contains(index)) return std::nullopt;
  for (; !section.empty(); section.pop_back()) {
    if (aside_paths_.contains(section)) return std::nullopt;
  }
  const auto next = std::ranges::upper_bound(block_starts_, process.first_step + index - kept.zero);
  if (next == block_starts_.begin()) return std::nullopt;
  return next - block_starts_.begin() - 1;
}

std::map<Path, MeanEstimate> SteadySteps::sections(PathSeconds Block::* member) const {
  std::set<PathId> ran;
  for (const auto& [first, block] : blocks_) {
    for (const auto& [id, seconds] : block.*member) ran.insert(id);
  }
  std::map<Path, MeanEstimate> found;
  for (const PathId id : ran) {
    const auto mean = estimate([&](const Block& block) {
      const auto own = (block.*member).find(id);
      return Measured{own != (block.*member).end() ? own->second : 0, block.steps};
    });
    if (mean) found[names_of(paths_, id)] = *mean;
  }
  return found;
}

MeanStep SteadySteps::mean_step() const {
  const auto shares_of = [&](const PathSeconds& sums) {
    Shares shares;
    for (const auto& [id, seconds] : sums) {
      if (!is_in_aside(id)) shares.push_back({.path = id, .ns = to_ns(Seconds(seconds))});
    }
    return shares;
  };
  StepRow sum;
  for (const auto& [first, block] : blocks_) {
    sum.merge({.count = static_cast<std::uint64_t>(block.steps),
               .total_ns = to_ns(Seconds(block.seconds)),
               .unattributed_ns = to_ns(Seconds(block.unattributed)),
               .work = block.work,
               .split = shares_of(block.split),
               .device = shares_of(block.device)});
  }
  if (is_on_timeline_) sum.timeline.emplace().steps = sum.count;
  return {sum, paths_};
}

}  // namespace stepwatch::detail
