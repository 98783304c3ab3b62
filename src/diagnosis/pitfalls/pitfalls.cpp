#include "diagnosis/pitfalls/pitfalls.hpp"

#include <array>
#include <utility>

#include "base/lists.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/explain/core_use.hpp"
#include "diagnosis/pitfalls/checks.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

struct PitfallCheck {
  const char* name;
  bool (*has_facts)(const ProgramFacts& facts);
  std::optional<Pitfall> (*find)(const CheckedProcess& checked);
};

template <auto Member>
bool has_fact(const ProgramFacts& facts) {
  return (facts.*Member).has_value();
}

bool has_loader_workers(const ProgramFacts& facts) {
  return std::ranges::any_of(facts.loaders, [](const Loader& each) { return each.workers > 0; });
}

constexpr std::array<PitfallCheck, 10> kPitfallChecks{{
    {"more threads than cores", has_fact<&ProgramFacts::cores>, find_too_many_threads},
    {"anomaly detection", has_fact<&ProgramFacts::anomaly>, find_anomaly_detection},
    {"a growing autograd graph", has_fact<&ProgramFacts::graph>, find_growing_graph},
    {"generation without a KV cache", has_fact<&ProgramFacts::generation>,
     find_uncached_generation},
    {"padded prompts", has_fact<&ProgramFacts::prompts>, find_padded_prompts},
    {"restarts of loader workers", has_loader_workers, find_worker_restarts},
    {"recompilation", has_fact<&ProgramFacts::recompilations>, find_recompilation},
    {"unused TF32", has_fact<&ProgramFacts::cuda>, find_unused_tf32},
    {"blocking launches", has_fact<&ProgramFacts::cuda>, find_blocking_launches},
    {"unpinned copies", has_fact<&ProgramFacts::copies>, find_unpinned_copies},
}};

// Of the process that it costs most.
std::optional<Pitfall> find_in_any(const PitfallCheck& check, DiagnosedProcesses processes,
                                   const CoreDemands& demands, const Snapshot& snapshot,
                                   std::span<const Finding> found) {
  std::optional<Pitfall> worst;
  const DiagnosedProcess* whose = nullptr;
  std::size_t count = 0;
  for (const DiagnosedProcess& process : processes) {
    if (!check.has_facts(process.facts)) continue;
    std::optional<Pitfall> own = check.find({process, demands, snapshot, found});
    if (!own) continue;
    ++count;
    if (worst && evidence_figure(own->finding, "share_of_loop") <=
                     evidence_figure(worst->finding, "share_of_loop"))
      continue;
    worst = std::move(own);
    whose = &process;
  }
  if (!worst) return worst;
  if (count == 1) blame_rank(worst->finding, whose->rank);
  if (!whose->name.empty()) {
    worst->finding.message += " This happens on " + whose->name +
                              (count > 1 ? " and " + counted(count - 1, "other") : "") + ".";
  }
  return worst;
}

// The finding keeps its kind, its cause, its evidence, and the sentence on what was seen. The rest
// of its message is of symptoms.
void explain_by(const Finding& pitfall, Finding& finding) {
  finding.severity = std::max(finding.severity, pitfall.severity);
  const bool has_trace = finding.message.ends_with(kTraceNote);
  finding.message = std::string(first_sentence(finding.message)) + " " + pitfall.message +
                    (has_trace ? kTraceNote : "");
  finding.advice = pitfall.advice;
  for (const auto& [name, figure] : pitfall.evidence) finding.evidence[name] = figure;
  std::erase_if(finding.frames, [&](const Frame& frame) {
    return std::ranges::any_of(pitfall.frames, [&](const Frame& own) {
      return own.file == frame.file && own.line == frame.line && own.function == frame.function;
    });
  });
  finding.frames.insert(finding.frames.begin(), pitfall.frames.begin(), pitfall.frames.end());
}

}  // namespace

void add_pitfalls(DiagnosedProcesses processes, const Snapshot& snapshot,
                  std::vector<Finding>& found) {
  std::vector<Finding> explained;  // apart, so that none is given two explanations
  const CoreDemands demands(processes);
  for (const PitfallCheck& check : kPitfallChecks) {
    const std::optional<Pitfall> pitfall = find_in_any(check, processes, demands, snapshot, found);
    if (!pitfall) continue;
    const auto is_other = std::not_fn(pitfall->is_same_loss);
    // NOLINTNEXTLINE(modernize-use-ranges): Clang 14 cannot compile a subrange
    const auto same = std::stable_partition(found.begin(), found.end(), is_other);
    const auto first = std::ranges::min_element(same, found.end(), {}, [](const Finding& each) {
      return std::pair(find_kind(each), -evidence_figure(each, "lost_s"));
    });
    // One that only says what cannot be told is replaced.
    const bool keeps_one = first != found.end() && !pitfall->replaces_them &&
                           !is_kind_of(kFindings.launches_or_wait, *first);
    explained.push_back(keeps_one ? *first : pitfall->finding);
    if (keeps_one) explain_by(pitfall->finding, explained.back());
    found.erase(same, found.end());
  }
  const auto is_mild = [](const Finding& each) { return each.severity == Severity::info; };
  found.insert(std::ranges::find_if(found, is_mild), explained.begin(), explained.end());
  if (!explained.empty())
    std::erase_if(found, [](const Finding& each) { return is_kind_of(kFindings.all_clear, each); });
}

void explain_by_pitfalls(DiagnosedProcesses processes, std::vector<Diagnosis>& incidents) {
  const Snapshot none;  // which only the check of TF32 needs, and that explains no incident
  const CoreDemands demands(processes);
  for (const PitfallCheck& check : kPitfallChecks) {
    const std::vector<Finding> found = to_vector(incidents, &Diagnosis::finding);
    const std::optional<Pitfall> pitfall = find_in_any(check, processes, demands, none, found);
    for (Diagnosis& each : incidents) {
      if (pitfall && pitfall->is_same_loss(each.finding))
        explain_by(pitfall->finding, each.finding);
    }
  }
}

std::vector<std::string> pitfalls_checked(DiagnosedProcesses processes) {
  std::vector<std::string> names;
  for (const PitfallCheck& check : kPitfallChecks) {
    const auto was_made = [&](const DiagnosedProcess& process) {
      // Without torch's count, a process may have any number of threads.
      if (check.find == find_too_many_threads && !process.facts.pool) return false;
      return check.has_facts(process.facts);
    };
    if (std::ranges::any_of(processes, was_made)) names.emplace_back(check.name);
  }
  return names;
}

double CheckedProcess::share_in(const std::function<bool(std::string_view)>& is_named) const {
  double ns = 0;
  for (const Share& share : process.steady().split) {
    const Path path = names_of(*process.paths, share.path);
    if (std::ranges::count_if(path, is_named) == 1 && is_named(path.back()))
      ns += static_cast<double>(share.ns);
  }
  return std::min(ratio(ns, static_cast<double>(process.steady().total_ns)).value_or(0), 1.0);
}

std::optional<double> CheckedProcess::sensor(Sensor which) const {
  return in_steady_time(process, which);
}

std::optional<double> CheckedProcess::share_of_loop(double seconds) const {
  const std::optional<double> share = ratio(seconds, process.detectors->loop_seconds());
  return share ? std::optional(std::clamp(*share, 0.0, 0.99)) : std::nullopt;
}

std::string Pitfall::name_line(std::string_view before, const UserLine& line, double share) {
  if (!line) return "";
  finding.frames.push_back(frame_of({.code = *line, .seconds = share}, 1));
  return std::string(before) + describe_code(*line);
}

bool has_call(const StackTable& table, StackId stack, std::string_view function,
              std::string_view file) {
  for (; stack != kEmptyStack; stack = table.caller_of(stack)) {
    const CodeLine& code = table.line_of(stack);
    if (code.function.ends_with(function) && code.file.ends_with(file)) return true;
  }
  return false;
}

}  // namespace stepwatch::detail
