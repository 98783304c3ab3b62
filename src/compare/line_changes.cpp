// The two runs may be of two versions of the code, in two folders. So lines are first grouped by
// what an edit elsewhere leaves alone: their function, and the library's function that they call.
// Only in a group whose time changed are single lines paired.
#include "compare/line_changes.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <tuple>

#include "base/lists.hpp"
#include "data/stacks/hotspots.hpp"
#include "diagnosis/explain/explanations.hpp"
#include "run/process_stacks.hpp"

namespace stepwatch::detail {
namespace {

// Many lines are tested at once, so a change must be this many times its 95% margin.
constexpr double kMarginsOfChange = 2;
constexpr double kLeastLineChange = 0.01;  // of a step
constexpr double kSameWorkWithin = 0.02;
constexpr std::size_t kMostPairedLines = 64;

// Sampled seconds, by the place of a block of steps.
using BlockSeconds = std::map<std::size_t, double>;
using LineGroup = std::map<CodeLine, BlockSeconds>;

struct GroupKey {
  ThreadRole role = ThreadRole::other;
  std::string call;
  std::string function;
  std::string file_name;

  auto operator<=>(const GroupKey&) const = default;
};

enum class Waits : std::uint8_t { counted, left_out };  // for other ranks

class SampledSide {
 public:
  SampledSide(const ComparedSide& side, std::optional<double> Work::* unit, Waits waits)
      : blocks_(side.steps.block_times(unit)), waits_(waits) {
    if (side.run.code.empty()) return;
    const std::vector<Process>& processes = side.run.processes;
    const auto stepping = static_cast<std::size_t>(
        std::ranges::count_if(processes, [](const Process& one) { return one.step_count > 0; }));
    for (const Process& process : processes) {
      if (process.step_count > 0)
        add(process, ProcessStacks(process, stack_bytes_for_each(stepping)), side.steps);
    }
    for (const Measured& block : blocks_) {
      total_.amount += block.amount;
      total_.weight += block.weight;
    }
  }

  [[nodiscard]] bool has_samples() const { return sampled_s_ > 0 && total_.weight > 0; }
  [[nodiscard]] double whole() const { return total_.amount / total_.weight; }
  // What one sample adds to a line's time.
  [[nodiscard]] double quantum() const { return whole() * squares_ / (sampled_s_ * sampled_s_); }

  // A line's time is its share of the samples, of the time that the steps were measured to take.
  [[nodiscard]] std::optional<MeanEstimate> estimate(const LineGroup& lines) const {
    auto series = to_vector(blocks_, [](const Measured& one) { return Measured{0, one.weight}; });
    for (const auto& [code, by_block] : lines) {
      for (const auto& [place, seconds] : by_block)
        series[place].amount += seconds * total_.amount / sampled_s_;
    }
    return estimate_mean(series);
  }

  std::map<GroupKey, LineGroup> groups;
  std::uint64_t samples = 0;

 private:
  void add(const Process& process, const ProcessStacks& read, const SteadySteps& steps) {
    std::map<std::pair<ThreadRole, StackId>, BlockSeconds*> sums;
    StackKinds kinds(read.stacks.table);
    for (const StackSample& sample : read.stacks.samples) {
      if (!sample.step || sample.stepping() == nullptr) continue;
      const Path section = read.section_of(*sample.stepping());
      const std::optional<std::size_t> place = steps.block_of(process, *sample.step, section);
      if (!place) continue;
      ++samples;
      sampled_s_ += sample.seconds();
      squares_ += sample.seconds() * sample.seconds();
      if (waits_ == Waits::left_out && is_wait_for_ranks(section)) continue;
      for (const ThreadStack& thread : sample.threads) {
        // One that waits for work only mirrors the step's time.
        const bool counts = thread.role == ThreadRole::stepping || is_at_work(kinds, thread);
        if (!counts || thread.stack == kEmptyStack) continue;
        BlockSeconds*& sum = sums[{thread.role, thread.stack}];
        if (sum == nullptr) sum = &sum_for(read.stacks.table, thread);
        (*sum)[*place] += sample.seconds();
      }
    }
  }

  BlockSeconds& sum_for(const StackTable& table, const ThreadStack& thread) {
    const Hotspot hotspot = hotspots_of(table, {{thread.stack, 1}}).front();
    const CodeLine& code = hotspot.at.code;
    std::string call;
    if (!hotspot.calls.empty()) {
      // Native code has the name that its caller used, which may begin with that of a variable.
      const CodeLine& called = hotspot.calls.front().code;
      call = called.file.empty() ? unqualified(called) : called.function;
    }
    return groups[{.role = thread.role == ThreadRole::autograd ? ThreadRole::other : thread.role,
                   .call = call,
                   .function = code.function,
                   .file_name = std::filesystem::path(code.file).filename().string()}][code];
  }

  std::vector<Measured> blocks_;
  Waits waits_;
  Measured total_;
  double sampled_s_ = 0;
  double squares_ = 0;
};

struct GroupPair {
  LineGroup before;
  LineGroup after;
};

// A function that only one run has in a file of that name is matched by its own name alone.
std::map<GroupKey, GroupPair> pair_groups(const SampledSide& before, const SampledSide& after) {
  std::map<GroupKey, GroupPair> pairs;
  const auto add = [&](const SampledSide& side, const SampledSide& other,
                       LineGroup GroupPair::* member) {
    std::set<std::pair<std::string, std::string>> in_other;
    for (const auto& [key, lines] : other.groups) in_other.emplace(key.function, key.file_name);
    for (const auto& [own_key, lines] : side.groups) {
      GroupKey key = own_key;
      if (!in_other.contains({key.function, key.file_name})) key.file_name.clear();
      (pairs[key].*member).insert(lines.begin(), lines.end());
    }
  };
  add(before, after, &GroupPair::before);
  add(after, before, &GroupPair::after);
  return pairs;
}

class LineComparer {
 public:
  LineComparer(const SampledSide& before, const SampledSide& after)
      : before_(before), after_(after), groups_(pair_groups(before, after)) {}

  [[nodiscard]] std::vector<LineChange> changes() const {
    std::vector<LineChange> found;
    for (const auto& [key, group] : groups_) {
      const TimeChange change = change_of(group);
      if (stands_out(change) && !has_only_moved(key, group, change))
        add_lines(key, group, change, found);
    }
    std::ranges::stable_sort(found, std::greater(), [](const LineChange& line) {
      return std::chrono::abs(line.time.difference());
    });
    return found;
  }

 private:
  // A rare line may have no sample at all in one run, and so show no noise there. The variance is
  // thus at least that of counting samples, if the line took the same time in both.
  [[nodiscard]] TimeChange change_of(const GroupPair& lines) const {
    MeanEstimate first = before_.estimate(lines.before).value_or(MeanEstimate());
    MeanEstimate second = after_.estimate(lines.after).value_or(MeanEstimate());
    const double common = ((first.mean * after_.quantum()) + (second.mean * before_.quantum())) /
                          (before_.quantum() + after_.quantum());
    const auto of_counting = [&](const SampledSide& side) {
      return common * side.quantum() * std::max(1 - (common / side.whole()), 0.1);
    };
    if (first.variance && second.variance &&
        *first.variance + *second.variance < of_counting(before_) + of_counting(after_)) {
      first.variance = of_counting(before_);
      second.variance = of_counting(after_);
    }
    TimeChange change = change_between(first, second);
    if (lines.before.empty()) change.baseline.reset();
    if (lines.after.empty()) {
      change.candidate.reset();
      change.ratio.reset();
    }
    return change;
  }

  [[nodiscard]] bool stands_out(const TimeChange& change) const {
    const Seconds size = std::chrono::abs(change.difference());
    return change.margin && size > kMarginsOfChange * *change.margin &&
           size.count() >= kLeastLineChange * std::max(before_.whole(), after_.whole());
  }

  // As when a function is renamed, or lines are taken out into a new one: the same call comes up in
  // one place and goes down in another, by as much.
  [[nodiscard]] bool has_only_moved(const GroupKey& key, const GroupPair& group,
                                    const TimeChange& change) const {
    const auto is_in_one = [](const GroupPair& one) {
      return one.before.empty() || one.after.empty();
    };
    GroupPair joined = group;
    for (const auto& [other_key, other] : groups_) {
      if (&other == &group || other_key.role != key.role || other_key.call != key.call ||
          !(is_in_one(group) || is_in_one(other)))
        continue;
      // A lasting group takes no part unless it changed the other way.
      if (!is_in_one(other) && change_of(other).difference() / change.difference() > -0.25)
        continue;
      joined.before.insert(other.before.begin(), other.before.end());
      joined.after.insert(other.after.begin(), other.after.end());
    }
    const TimeChange net = change_of(joined);
    return !stands_out(net) && std::abs(net.difference() / change.difference()) < 0.5;
  }

  using TimedLine = std::pair<const LineGroup::value_type*, double>;

  static std::vector<TimedLine> largest_lines(const SampledSide& side, const LineGroup& group) {
    auto lines = to_vector(group, [&](const LineGroup::value_type& line) {
      return TimedLine(&line, side.estimate({line}).value_or(MeanEstimate()).mean);
    });
    std::ranges::stable_sort(lines, std::greater(), &TimedLine::second);
    lines.resize(std::min(lines.size(), kMostPairedLines));
    std::ranges::sort(lines, {}, [](const TimedLine& line) { return line.first->first.line; });
    return lines;
  }

  struct Move {
    double cost = 0;  // with all that follows
    std::size_t from_first = 0;
    std::size_t from_second = 0;
  };

  // From each pair of places in the two. The cost is concave, so that few lines get all of a
  // change.
  static std::vector<std::vector<Move>> best_moves(const std::vector<TimedLine>& first,
                                                   const std::vector<TimedLine>& second) {
    const auto cost_of_pair = [](const TimedLine& one, const TimedLine& other) {
      const bool stays = one.first->first.line == other.first->first.line;
      return std::sqrt(std::abs(one.second - other.second)) * (stays ? 0.8 : 1);
    };
    std::vector best(first.size() + 1, std::vector<Move>(second.size() + 1));
    for (std::size_t i = first.size() + 1; i-- > 0;) {
      for (std::size_t j = second.size() + 1; j-- > 0;) {
        std::vector<Move> moves;
        if (i < first.size() && j < second.size())
          moves.push_back({best[i + 1][j + 1].cost + cost_of_pair(first[i], second[j]), 1, 1});
        if (i < first.size())
          moves.push_back({best[i + 1][j].cost + std::sqrt(first[i].second), 1, 0});
        if (j < second.size())
          moves.push_back({best[i][j + 1].cost + std::sqrt(second[j].second), 0, 1});
        if (!moves.empty()) best[i][j] = std::ranges::min(moves, {}, &Move::cost);
      }
    }
    return best;
  }

  // As a diff does, in their order.
  [[nodiscard]] std::vector<GroupPair> pair_lines(const GroupPair& group) const {
    const std::vector<TimedLine> first = largest_lines(before_, group.before);
    const std::vector<TimedLine> second = largest_lines(after_, group.after);
    const auto best = best_moves(first, second);
    std::vector<GroupPair> pairs;
    for (std::size_t i = 0, j = 0; i < first.size() || j < second.size();) {
      const Move move = best[i][j];
      GroupPair& pair = pairs.emplace_back();
      if (move.from_first > 0) pair.before.insert(*first[i++].first);
      if (move.from_second > 0) pair.after.insert(*second[j++].first);
    }
    return pairs;
  }

  void add_lines(const GroupKey& key, const GroupPair& group, const TimeChange& whole,
                 std::vector<LineChange>& found) const {
    std::vector<LineChange> lines = to_vector(pair_lines(group), [&](const GroupPair& pair) {
      const CodeLine& code = (pair.after.empty() ? pair.before : pair.after).begin()->first;
      const char* thread = key.role == ThreadRole::worker ? "worker" : "other";
      LineChange line{.function = code.function,
                      .file = code.file,
                      .line = code.line,
                      .baseline_line = {},
                      .calls = key.call,
                      .thread = key.role == ThreadRole::stepping ? "stepping" : thread,
                      .time = change_of(pair)};
      if (!pair.before.empty()) line.baseline_line = pair.before.begin()->first.line;
      return line;
    });
    const auto part = [&](const LineChange& line) {
      return line.time.difference() / whole.difference();
    };
    LineChange most = std::ranges::max(lines, {}, part);
    std::erase_if(lines,
                  [&](const LineChange& line) { return part(line) < 0 || !stands_out(line.time); });
    double explained = 0;
    for (const LineChange& line : lines) explained += part(line);
    // Else the change is spread thinly, or lines changed places: the group stands for them.
    if (explained < 0.5 || explained > 1.5) {
      most.time = whole;
      lines = {most};
    }
    found.insert(found.end(), lines.begin(), lines.end());
  }

  const SampledSide& before_;
  const SampledSide& after_;
  std::map<GroupKey, GroupPair> groups_;
};

// Null for the step, which is easier to read where it is the same work in both runs.
std::optional<double> Work::* unit_for_lines(const RunComparison& comparison) {
  const std::optional<double> of_work = comparison.per_unit().ratio;
  const std::optional<double> of_step = comparison.per_step.ratio;
  if (!of_work || !of_step || std::abs((*of_work / *of_step) - 1) <= kSameWorkWithin)
    return nullptr;
  return comparison.per_token ? &Work::tokens : &Work::samples;
}

// How much more or less of a step is a wait for other ranks.
Seconds change_of_waits(const RunComparison& comparison) {
  Seconds change{};
  for (const SectionChange& section : comparison.sections) {
    if (!section.aside && stage_of(section.path) == Stage::communication)
      change += section.time.difference();
  }
  return change;
}

// Names the line that has half of `change`, and says whether there is one. Where the loop only
// waits for a worker, it is the worker's line that changed.
bool name_line(Finding& cause, const std::vector<LineChange>& lines, Seconds change,
               const char* which) {
  const auto part = [&](const LineChange& line) { return line.time.difference() / change; };
  const auto largest_of = [&](std::string_view thread) {
    return std::ranges::find_if(
        lines, [&](const LineChange& line) { return line.thread == thread && part(line) >= 0.5; });
  };
  const bool is_input = cause.section && stage_of(*cause.section) == Stage::input;
  auto named = is_input ? largest_of("worker") : lines.end();
  if (named == lines.end()) named = largest_of("stepping");
  if (named == lines.end()) return false;
  const CodeLine code{.function = named->function, .file = named->file, .line = named->line};
  cause.message += which + std::string(named->thread == "worker" ? " in the workers is " : " is ") +
                   describe_code(code) + ".";
  cause.frames = {frame_of({.code = code, .seconds = part(*named)}, 1)};
  return true;
}

// When one rank slows down, the line at which the others wait for it changes as much or more.
void name_line_in_cause(Finding& cause, const RunComparison& comparison,
                        const ComparedSide& baseline, const ComparedSide& candidate) {
  constexpr double kNotableWaits = 0.25;  // of the step's change
  const Seconds whole = comparison.per_step.difference();
  const Seconds waits = change_of_waits(comparison);
  if (waits / whole >= kNotableWaits && waits / whole < 1) {
    const SampledSide before(baseline, nullptr, Waits::left_out);
    const SampledSide after(candidate, nullptr, Waits::left_out);
    if (name_line(cause, LineComparer(before, after).changes(), whole - waits,
                  " Apart from waits for other ranks, the line that changed most"))
      return;
  }
  name_line(cause, comparison.code, whole, " The line that changed most");
}

}  // namespace

void compare_code(RunComparison& comparison, const ComparedSide& baseline,
                  const ComparedSide& candidate) {
  const auto unit = unit_for_lines(comparison);
  const SampledSide before(baseline, unit, Waits::counted);
  const SampledSide after(candidate, unit, Waits::counted);
  comparison.code_unit = unit == nullptr ? "step" : comparison.unit();
  comparison.baseline.stack_samples = before.samples;
  comparison.candidate.stack_samples = after.samples;
  if (!before.has_samples() || !after.has_samples() || !comparison.per_step.margin ||
      std::ranges::count(comparison.incomparable, "step") > 0)
    return;
  comparison.code = LineComparer(before, after).changes();
  if (comparison.cause && unit == nullptr)
    name_line_in_cause(*comparison.cause, comparison, baseline, candidate);
}

}  // namespace stepwatch::detail
