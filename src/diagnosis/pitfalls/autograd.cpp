// Anomaly detection that was left on, and a graph that reaches back over ever more steps.
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

constexpr double kCostlyTracebacks = 0.03;  // of the steps' time
constexpr std::size_t kFewestSamplesToTell = 50;
constexpr double kLeastShareOfBackward = 0.1;
// Truncated backpropagation retains a few steps on purpose.
constexpr std::uint64_t kFewestStepsInGraph = 8;
constexpr double kCostlyRiseOfBackward = 2;

double share_of_backward(const CheckedProcess& checked) {
  return checked.share_in([](std::string_view name) { return name == "backward"; });
}

// The share of the steps in which anomaly detection saves the stack of an operator. Absent with too
// few samples.
std::optional<double> share_of_tracebacks(const Detectors& detectors) {
  const StackSamples& stacks = detectors.stacks();
  std::size_t count = 0;
  const StackTimes times =
      times_of(stacks, [&](const StackSample& sample, const ThreadStack& thread) {
        const bool counts =
            thread.role == ThreadRole::stepping && detectors.is_after_warmup(sample);
        count += counts ? 1 : 0;
        return counts;
      });
  if (count < kFewestSamplesToTell) return std::nullopt;
  double seconds = 0;
  for (const auto& [stack, own] : times)
    seconds += has_call(stacks.table, stack, "format_stack", "fx/traceback.py") ? own : 0;
  return ratio(seconds, total_of(times));
}

// The last of three or more looks in a row that each found more nodes of earlier steps.
const GraphSize* largest_after_growth(const std::vector<GraphSize>& sizes) {
  const GraphSize* largest = nullptr;
  for (std::size_t at = 2; at < sizes.size(); ++at) {
    const GraphSize& size = sizes[at];
    const bool has_grown = sizes[at - 2].old_nodes < sizes[at - 1].old_nodes &&
                           sizes[at - 1].old_nodes < size.old_nodes &&
                           size.step > kFewestStepsInGraph && size.nodes > 2 * sizes.front().nodes;
    if (has_grown && (largest == nullptr || size.nodes > largest->nodes)) largest = &size;
  }
  return largest;
}

std::string name_holder(Pitfall& pitfall, const AutogradGraph& graph) {
  std::string text;
  if (!graph.holder.empty()) text = " `" + printable(graph.holder) + "` holds it";
  text += pitfall.name_line(text.empty() ? " It is passed on in " : ", set in ", graph.kept_at);
  if (!text.empty()) text += '.';
  if (graph.backward_at)
    text += pitfall.name_line(" Backward is called in ", graph.backward_at) + ".";
  return text;
}

bool is_memory_growth(const Finding& finding) {
  return is_kind_of(kFindings.host_memory_growth, finding);
}

// No backward pass goes through them, so they cost only memory.
std::optional<Pitfall> find_kept_graphs(const CheckedProcess& checked, const AutogradGraph& graph) {
  const auto grows = [&](Sensor sensor) {
    return checked.process.detectors->sensors().growth(sensor).has_value();
  };
  if (graph.kept_steps < kFewestStepsInGraph || std::ranges::none_of(kMemorySensors, grows))
    return std::nullopt;
  Pitfall pitfall{make_finding(kFindings.kept_graphs, ""), is_memory_growth};
  pitfall.finding.message = "The autograd graph of each step is kept: one was still alive " +
                            counted(graph.kept_steps, "step") + " later." +
                            name_holder(pitfall, graph);
  pitfall.finding.evidence = {{"kept_steps", static_cast<double>(graph.kept_steps)}};
  return pitfall;
}

}  // namespace

std::optional<Pitfall> find_anomaly_detection(const CheckedProcess& checked) {
  const DiagnosedProcess& process = checked.process;
  const AnomalyDetection anomaly = process.facts.anomaly.value_or(AnomalyDetection());
  // For a few steps, it is a program's own hunt for a NaN.
  if (anomaly.passes == 0 || 2 * anomaly.passes < process.steady().count) return std::nullopt;
  const std::optional<double> tracebacks = share_of_tracebacks(*process.detectors);
  const double backward = share_of_backward(checked);
  const bool shows_cost = tracebacks >= kCostlyTracebacks;
  // Samples do not show the checks for NaN, and on a device each of those waits for it.
  const bool hides_cost = !tracebacks || process.steady().is_on_timeline();
  if (!shows_cost && (!hides_cost || backward < kLeastShareOfBackward)) return std::nullopt;

  Pitfall pitfall{make_finding(kFindings.anomaly_detection, "")};
  const double share = tracebacks.value_or(0);
  pitfall.finding.message =
      "Autograd's anomaly detection is on" + pitfall.name_line(", set in ", anomaly.set_at) +
      ". It slows forward and backward: it saves a traceback for each operator" +
      (shows_cost ? ", which takes " + whole_percent(share) + " of the steps' time," : "") +
      " and checks each gradient for NaN" +
      (shows_cost ? "."
                  : ", in a backward that takes " + whole_percent(backward) + " of the step time.");
  pitfall.finding.evidence = {{"passes", static_cast<double>(anomaly.passes)}};
  if (shows_cost && !hides_cost) pitfall.finding.evidence["share_of_loop"] = share;
  // The device has no queue while each check waits for it.
  pitfall.is_same_loss = [](const Finding& each) {
    return names_section(each, "backward") &&
           (is_finding(kFindings.launches, each) || is_finding(kFindings.sync, each) ||
            is_kind_of(kFindings.launches_or_wait, each));
  };
  return pitfall;
}

std::optional<Pitfall> find_growing_graph(const CheckedProcess& checked) {
  const AutogradGraph graph = checked.process.facts.graph.value_or(AutogradGraph());
  const GraphSize* largest = largest_after_growth(graph.sizes);
  if (largest == nullptr) return find_kept_graphs(checked, graph);
  const GraphSize& first = graph.sizes.front();
  const double least_s = std::ranges::min(graph.sizes, {}, &GraphSize::backward_s).backward_s;
  const double backward = share_of_backward(checked);
  if (largest->backward_s < kCostlyRiseOfBackward * least_s || backward < kLeastShareOfBackward)
    return find_kept_graphs(checked, graph);

  Pitfall pitfall{make_finding(kFindings.growing_graph, "")};
  pitfall.finding.section = Path{"backward"};
  pitfall.finding.message =
      "The autograd graph grows with each step, because backward goes through earlier steps too: " +
      counted(first.nodes, "node") + " at step " + format_count(first.step) + ", and at least " +
      format_count(largest->nodes) + " at step " + format_count(largest->step) + "." +
      name_holder(pitfall, graph);
  pitfall.finding.evidence = {{"nodes", static_cast<double>(largest->nodes)},
                              {"old_nodes", static_cast<double>(largest->old_nodes)}};
  const StepRow& steady = checked.process.steady();
  const double step_s = to_seconds(steady.total_ns).count() / static_cast<double>(steady.count);
  // The host's time for a pass says nothing of a device's.
  if (!steady.is_on_timeline() && backward > least_s / step_s)
    pitfall.finding.evidence["share_of_loop"] = backward - (least_s / step_s);
  pitfall.is_same_loss = [](const Finding& each) {
    // Where it grows fast, each step is far above the usual one.
    const bool is_rise = is_kind_of(kFindings.creeping_slowdown, each) ||
                         is_kind_of(kFindings.irregular_spikes, each);
    return is_memory_growth(each) || (is_rise && names_section(each, "backward"));
  };
  return pitfall;
}

}  // namespace stepwatch::detail
