// Bottlenecks that no section shows: a thread that keeps the GIL, and the user's own code in a
// pass.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/sums.hpp"
#include "diagnosis/explain/code_causes.hpp"
#include "diagnosis/explain/stack_kinds.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kGilLimit = 0.10;
constexpr double kPassCodeLimit = 0.15;
// Beside a tiny model, even the calls of its operators show.
constexpr double kLeastPassCodeS = 1e-3;
constexpr double kTinyPassCodeLimit = 0.50;
// Operators let go of the GIL, so a line that does so this often calls them.
constexpr double kShareOfOperatorLine = 0.1;
// But one that holds it for so much of a step calls them in a loop, on tiny tensors.
constexpr double kShareOfLoopOverTensor = 0.2;

// Some of the steady steps' time, as samples show it.
struct SampledShare {
  TimeByLine by_line;
  double seconds = 0;
  double of_seconds = 0;
  double samples = 0;

  void add(const DiagnosedProcess& process, const MomentFilter& counts) {
    const MomentFilter steady = in_steady_steps(process);
    const auto is_part = [&](const StackSample& sample) {
      return steady(sample) && counts(sample);
    };
    by_line.add(process, is_part);
    seconds += seconds_in(process, is_part);
    of_seconds += seconds_in(process, steady);
    samples += static_cast<double>(std::ranges::count_if(
        process.detectors->stacks().samples,
        [&](const StackSample& sample) { return sample.stepping() != nullptr && steady(sample); }));
  }

  [[nodiscard]] double share() const { return ratio(seconds, of_seconds).value_or(0); }
  // By two standard errors, of a share that is just at the limit.
  [[nodiscard]] bool is_above(double limit) const {
    return samples > 0 && share() - (2 * std::sqrt(limit * (1 - limit) / samples)) >= limit;
  }
};

bool waits_for_gil(const StackSample& sample) {
  const auto keeps_it = [](const ThreadStack& thread) {
    return thread.has_gil && thread.role == ThreadRole::other;
  };
  const auto waits = [](const ThreadStack& thread) {
    return thread.activity == Activity::waits_for_gil && thread.role == ThreadRole::stepping;
  };
  return waits(sample.threads.front()) && std::ranges::any_of(sample.threads, keeps_it);
}

Path sync_in(Path pass) {
  pass.emplace_back("sync");
  return pass;
}

// Tells the moments at which a pass is in the user's code, and not in one of torch's operators.
class PassCodeFilter {
 public:
  PassCodeFilter(const DiagnosedProcess& process, const Path& pass)
      : stacks_(process.detectors->stacks()),
        kinds_(stacks_.table),
        in_pass_(in_place(process, pass)),
        in_sync_(in_place(process, sync_in(pass))) {
    const MomentFilter steady = in_steady_steps(process);
    std::map<LineId, std::map<Activity, double>> by_line;
    for (const StackSample& sample : stacks_.samples) {
      if (sample.stepping() == nullptr || !in_pass_(sample) || !steady(sample)) continue;
      const ThreadStack& thread = thread_of_pass(sample);
      if (kinds_.of(thread).pass_code == PassCode::python)
        by_line[own_line(thread)][thread.activity] += sample.seconds();
    }
    const double steady_seconds = seconds_in(process, steady);
    for (auto& [line, seconds] : by_line) {
      const double python = seconds[Activity::holds_gil];
      const double native = seconds[Activity::native];
      if (native > kShareOfOperatorLine * (python + native) &&
          python < kShareOfLoopOverTensor * steady_seconds)
        operator_lines_.insert(line);
    }
  }

  bool operator()(const StackSample& sample) {
    if (!in_pass_(sample)) return false;
    const ThreadStack& thread = thread_of_pass(sample);
    // On a device, the time in which a hook waits for it is the device's.
    if (thread.activity == Activity::waits_for_gil || in_sync_(sample)) return false;
    const PassCode code = kinds_.of(thread).pass_code;
    if (code != PassCode::python) return code != PassCode::none;
    return runs(thread.activity) && !operator_lines_.contains(own_line(thread));
  }

 private:
  const ThreadStack& thread_of_pass(const StackSample& sample) {
    const auto autograd = std::ranges::find_if(sample.threads, [&](const ThreadStack& thread) {
      return thread.role == ThreadRole::autograd && kinds_.of(thread).has_own_code;
    });
    return autograd != sample.threads.end() ? *autograd : sample.threads.front();
  }

  [[nodiscard]] LineId own_line(const ThreadStack& thread) const {
    StackId stack = thread.stack;
    while (!stacks_.table.line_of(stack).is_own) stack = stacks_.table.caller_of(stack);
    return stacks_.table.line_id_of(stack);
  }

  const StackSamples& stacks_;
  StackKinds kinds_;
  MomentFilter in_pass_;
  MomentFilter in_sync_;
  std::set<LineId> operator_lines_;
};

std::set<Path> passes_of(DiagnosedProcesses processes) {
  std::set<Path> passes;
  for (const DiagnosedProcess& process : processes) {
    for (const Share& share : process.steady().split) {
      const Path path = names_of(*process.paths, share.path);
      const auto is_pass = [](const std::string& name) {
        return without_sampling(name) == "forward" || name == "backward" || names_optimizer(name);
      };
      if (!path.empty() && std::ranges::find_if(path, is_pass) == path.end() - 1)
        passes.insert(path);
    }
  }
  return passes;
}

}  // namespace

void add_code_bottlenecks(DiagnosedProcesses processes, Bottlenecks& bottlenecks) {
  // The host's time costs only as much as the device waits for it.
  double most = bottlenecks.device_busy ? 0 : 1;
  for (const Bottleneck& one : bottlenecks.found) {
    const std::string_view cause = one.type->cause;
    if (cause == "host" || cause == "launch" || cause == "sync") most += one.share;
  }
  const auto add = [&](const FindingType& type, const SampledShare& part, double limit,
                       const Path& place) {
    BlamedCode code = part.by_line.blame();
    code.is_wait_for_gil = &type == &kFindings.gil;
    if (!part.is_above(limit) || most < limit || code.causes.empty()) return;
    add_bottleneck(bottlenecks.found, type, std::min(part.share(), most), place).blame.code =
        std::move(code);
  };

  SampledShare gil;
  for (const DiagnosedProcess& process : processes) gil.add(process, waits_for_gil);
  add(kFindings.gil, gil, kGilLimit, {});

  for (const Path& pass : passes_of(processes)) {
    SampledShare own;
    for (const DiagnosedProcess& process : processes) {
      PassCodeFilter filter(process, pass);
      own.add(process, std::ref(filter));
    }
    const bool is_tiny = own.share() * bottlenecks.step_s < kLeastPassCodeS;
    add(kFindings.pass_code, own, is_tiny ? kTinyPassCodeLimit : kPassCodeLimit, pass);
  }
}

}  // namespace stepwatch::detail
