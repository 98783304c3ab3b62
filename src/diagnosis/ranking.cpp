#include "diagnosis/ranking.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <tuple>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

double seconds_between_steps(const DiagnosedProcess& process) {
  const TimeSplit& pause = process.detectors->pauses().pause;
  if (process.detectors->trains()) return to_seconds(pause.ns).count();
  double seconds = 0;
  for (const Share& share : pause.split) {
    if (process.paths->at(share.path).kind == PathKind::gap ||
        interrupts_training(stage_of(names_of(*process.paths, share.path))))
      seconds += to_seconds(share.ns).count();
  }
  return seconds;
}

double seconds_of_input_in_evaluation(const DiagnosedProcess& process) {
  double seconds = 0;
  for (const Shares* shares : {&process.steady().split, &process.detectors->pauses().pause.split}) {
    for (const Share& share : *shares) {
      const PathEntry& entry = process.paths->at(share.path);
      if (entry.kind != PathKind::gap && stage_by_name(entry.name) == Stage::input &&
          stage_of(names_of(*process.paths, entry.parent)) == Stage::eval)
        seconds += to_seconds(share.ns).count();
    }
  }
  return seconds;
}

// Unlike evaluation, say, which is a part of the loop only.
bool is_part_of_a_step(const Bottleneck& bottleneck) {
  const std::array of_the_loop{&kFindings.evaluation, &kFindings.checkpoints,
                               &kFindings.between_steps, &kFindings.rollouts, &kFindings.model};
  return std::ranges::count(of_the_loop, bottleneck.type) == 0;
}

// How much a finding says of its cause.
enum class Depth : std::uint8_t { unrelated, bottleneck, spike, slowdown, straggler };

Depth depth_of(const Finding& finding) {
  if (is_kind_of(kFindings.input, finding)) return Depth::bottleneck;
  if (is_kind_of(kFindings.periodic_spikes, finding)) return Depth::spike;
  if (is_kind_of(kFindings.sudden_slowdown, finding)) return Depth::slowdown;
  return is_kind_of(kFindings.straggler, finding) ? Depth::straggler : Depth::unrelated;
}

// A collection or a compilation has nothing to do with the section that it interrupted.
bool holds(const Path& outer, const Path& inner) {
  return outer == inner ||
         (!outer.empty() && is_inside(inner, outer) && stage_of(inner) == Stage::other);
}

bool are_in_one_function(const Frame& one, const Frame& other) {
  return one.function == other.function && one.file == other.file;
}

// One line of the user's, such as `trainer.train()`, may have everything under it.
bool is_same_code(const std::vector<Frame>& one, const std::vector<Frame>& other) {
  constexpr std::size_t kLineAndItsCalls = 3;
  const auto count =
      static_cast<std::ptrdiff_t>(std::min({one.size(), other.size(), kLineAndItsCalls}));
  return count > 0 && one.front().line == other.front().line &&
         std::equal(one.begin(), one.begin() + count, other.begin(), are_in_one_function);
}

bool waits_for(const Diagnosis& waiting, const Finding& straggler) {
  return depth_of(straggler) == Depth::straggler && waiting.awaited_rank &&
         waiting.awaited_rank == straggler.rank;
}

// Then the bottleneck was there without it, and may well have another cause.
bool is_small_part(const Finding& incident, const Finding& bottleneck) {
  const Depth depth = depth_of(incident);
  return (depth == Depth::spike || depth == Depth::slowdown) &&
         depth_of(bottleneck) == Depth::bottleneck && gain_of(incident) < gain_of(bottleneck) / 2;
}

bool have_one_cause(const Diagnosis& one, const Diagnosis& other) {
  const Finding& first = one.finding;
  const Finding& second = other.finding;
  if (depth_of(first) == Depth::unrelated || depth_of(second) == Depth::unrelated) return false;
  if (waits_for(one, second) || waits_for(other, first)) return true;
  const bool are_of_ranks = !first.ranks.empty() && !second.ranks.empty();
  if (are_of_ranks && !share_a_rank(first, second)) return false;
  if (is_same_code(first.frames, second.frames)) return true;
  if (is_small_part(first, second) || is_small_part(second, first)) return false;
  const bool code_differs = !first.frames.empty() && !second.frames.empty() &&
                            !are_in_one_function(first.frames.front(), second.frames.front());
  return !code_differs && one.place && other.place &&
         (holds(*one.place, *other.place) || holds(*other.place, *one.place));
}

// The first sentence, and those that name `function`.
std::string gist_of(std::string_view message, std::string_view function) {
  std::string gist;
  while (!message.empty()) {
    const std::string_view sentence = first_sentence(message);
    if (gist.empty() || (!function.empty() && sentence.find(function) != std::string_view::npos))
      gist.append(" ").append(sentence);
    message.remove_prefix(std::min(sentence.size() + 1, message.size()));
  }
  return gist;
}

void take_in(Finding& lead, const Diagnosis& other) {
  const Finding& part = other.finding;
  if (waits_for(other, lead)) return;
  std::string code;
  if (lead.frames.empty() && !part.frames.empty()) {
    lead.frames = part.frames;
    const Frame& frame = part.frames.front();
    code = frame.file.empty() ? frame.function : ":" + std::to_string(frame.line);
  }
  lead.message.insert(std::min(lead.message.rfind(kTraceNote), lead.message.size()),
                      gist_of(part.message, code));
  if (lead.operators.empty()) lead.operators = part.operators;
  // A bottleneck's advice on input is fitted to what the workers and the cores are doing.
  if (lead.advice == kFindings.input.advice && depth_of(part) == Depth::bottleneck)
    lead.advice = part.advice;
}

// Slowdowns and spikes are in different steps, while each of the others holds both.
double gain_of_all(const std::vector<Diagnosis>& group) {
  double incidents = 0;
  double largest = 0;
  for (const Diagnosis& each : group) {
    const Depth depth = depth_of(each.finding);
    if (depth == Depth::spike || depth == Depth::slowdown) incidents += gain_of(each.finding);
    largest = std::max(largest, gain_of(each.finding));
  }
  return std::min(std::max(incidents, largest), 1.0);
}

// The one that says most of the cause leads, if it is a slowdown or has half the largest's gain.
// Others of its own kind, such as an earlier episode, stay findings of their own. So do a
// straggler's slowdowns and spikes, which say when it began.
void join_into(std::vector<Finding>& found, std::vector<Diagnosis> group) {
  const double largest = gain_of(group.front().finding);
  const double whole = gain_of_all(group);
  const auto lead = std::ranges::max_element(group, {}, [&](const Diagnosis& each) {
    const Finding& finding = each.finding;
    const bool is_large = depth_of(finding) == Depth::slowdown || gain_of(finding) >= largest / 2;
    return std::tuple(finding.severity, is_large, depth_of(finding));
  });
  Finding joined = std::move(lead->finding);
  group.erase(lead);
  double apart = 0;
  for (Diagnosis& other : group) {
    const Depth depth = depth_of(other.finding);
    if (depth == depth_of(joined) || depth == Depth::straggler ||
        (depth_of(joined) == Depth::straggler && depth != Depth::bottleneck)) {
      apart += gain_of(other.finding);
      found.push_back(std::move(other.finding));
    } else {
      take_in(joined, other);
    }
  }
  if (whole - apart > gain_of(joined)) joined.evidence["share_of_loop"] = whole - apart;
  found.push_back(std::move(joined));
}

}  // namespace

WholeLoop::WholeLoop(DiagnosedProcesses processes) {
  const auto ranks = static_cast<double>(count_ranks(processes));
  for (const DiagnosedProcess& process : processes) {
    const double between = seconds_between_steps(process);
    const double stalled = process.incidents.stalled_seconds;
    seconds_ += (process.detectors->seconds_after_warmup() + between + stalled) / ranks;
    // A wait for another rank's evaluation may have looked like a stall.
    usual_seconds_ += (to_seconds(process.steady().total_ns).count() + between +
                       std::min(stalled, process.waited_seconds())) /
                      ranks;
    steady_steps_ += static_cast<double>(process.steady().count) / ranks;
    input_in_evaluation_s_ += seconds_of_input_in_evaluation(process) / ranks;
  }
}

void WholeLoop::add_share(Finding& finding) const {
  const bool is_stall = is_kind_of(kFindings.stall, finding);
  // Where work has to move to other ranks, not all of the wait for a straggler can be saved.
  const char* figure = is_kind_of(kFindings.straggler, finding) ? "saved_s" : "lost_s";
  const auto lost = finding.evidence.find(is_stall ? "stalled_s" : figure);
  if (lost == finding.evidence.end() || finding.severity == Severity::error) return;
  const double whole = seconds_ + (is_stall && !finding.end_step ? lost->second : 0);
  if (whole > 0) finding.evidence["share_of_loop"] = std::min(lost->second / whole, 1.0);
}

void WholeLoop::set_parts(Bottlenecks& bottlenecks) const {
  constexpr double kWholeButForRounding = 1 - 1e-6;
  constexpr double kWorthMentioning = 0.01;
  for (Bottleneck& one : bottlenecks.found) {
    const double own = is_part_of_a_step(one) ? bottlenecks.step_s * steady_steps_ : usual_seconds_;
    if (own < kWholeButForRounding * seconds_) one.part_of_loop = own / seconds_;
    if (one.type == &kFindings.input && input_in_evaluation_s_ > kWorthMentioning * seconds_)
      one.share_in_evaluation = input_in_evaluation_s_ / seconds_;
  }
}

std::vector<Finding> one_for_each_cause(std::vector<Diagnosis> all) {
  std::ranges::stable_sort(all, std::greater(),
                           [](const Diagnosis& each) { return gain_of(each.finding); });
  std::vector<std::vector<Diagnosis>> groups;
  for (Diagnosis& each : all) {
    const auto own = std::ranges::find_if(groups, [&](const std::vector<Diagnosis>& group) {
      return std::ranges::any_of(group, [&](const auto& one) { return have_one_cause(one, each); });
    });
    (own != groups.end() ? *own : groups.emplace_back()).push_back(std::move(each));
  }
  std::vector<Finding> found;
  for (std::vector<Diagnosis>& group : groups) join_into(found, std::move(group));
  return found;
}

void sort_by_gain(std::vector<Finding>& found) {
  std::ranges::stable_sort(found, std::greater(), [](const Finding& each) {
    // A leak, or a setting whose cost is known but not its gain, matters more than a small loss.
    constexpr double kRankOfUnknownGain = 0.25;
    const bool is_costly = is_kind_of(kFindings.host_memory_growth, each) ||
                           is_kind_of(kFindings.too_many_threads, each) ||
                           is_kind_of(kFindings.queued_requests, each);
    return std::pair(each.severity,
                     is_costly && gain_of(each) == 0 ? kRankOfUnknownGain : gain_of(each));
  });
}

}  // namespace stepwatch::detail
