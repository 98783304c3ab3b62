#include "torch_trace/trace_findings.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/units.hpp"
#include "data/operators/kernel_names.hpp"
#include "data/operators/operator_sums.hpp"
#include "diagnosis/ranking.hpp"
#include "diagnosis/wording/wording.hpp"

namespace stepwatch::detail {
namespace {

// The shares of the time from which each is told, as for a run.
constexpr double kTraceLimit = 0.10;
constexpr double kTraceCommunicationLimit = 0.15;
constexpr double kTraceLaunchLimit = 0.20;
constexpr double kTraceOwnCodeLimit = 0.25;
constexpr double kTraceStartupLimit = 0.30;
// For an all clear.
constexpr double kLeastDeviceBusy = 0.8;
constexpr double kLeastInOperators = 0.5;

std::string in_place(const Path& place) {
  if (place.empty()) return "outside any phase";
  return is_gap(place) ? printable(place.back()) : "in " + place_name(place);
}

class TraceDiagnosis {
 public:
  TraceDiagnosis(const Run& run, std::span<const TraceLosses> traces) : run_(run), traces_(traces) {
    for (const TraceLosses& trace : traces) {
      seconds_ += trace.seconds;
      busy_seconds_ += (trace.seconds - trace.idle_seconds) * trace.share_of_each_device;
      steps_ = std::max(steps_, trace.steps);
      has_device_ = has_device_ || trace.has_device;
    }
    const std::string time = format_time(Seconds(mean_seconds()));
    of_the_time_ = has_device_ ? " of the " + time + " from the first kernel to the last"
                               : " of the trace's " + time;
    if (steps_ > 0) of_the_time_ = " of the step time (" + time + ")";
  }

  std::vector<Finding> diagnose() {
    if (seconds_ <= 0 || !any(&TraceLosses::has_work)) return {};
    for (const TraceLosses& trace : traces_) {
      if (!trace.coverage.is_sampled && !trace.coverage.lacks_device) continue;
      return {make_finding(
          kFindings.partial_trace,
          std::string(trace.coverage.note()) + " The trace cannot show what limits the job.")};
    }
    const double startup = share(LossKind::driver) + share(LossKind::compilation);
    // With so few steps, nothing shows that it recurs.
    if (steps_ < 2 && startup >= kTraceStartupLimit) {
      return {make_finding(kFindings.startup_in_trace,
                           "Compilation, allocations and slow driver calls take " +
                               whole_percent(startup) + of_the_time_ +
                               ", as they do during start-up. The trace does not show what limits "
                               "the job afterwards.")};
    }
    keep_incidents();
    add_input();
    add_communication();
    add_host_limits();
    if (has_device_) add_device_limits();
    join_with_straggler();
    sort_by_gain(found_);
    add_verdict();
    std::ranges::for_each(found_, suit_to_automatic);
    return std::move(found_);
  }

 private:
  [[nodiscard]] double mean_seconds() const {
    return seconds_ / static_cast<double>(traces_.size());
  }
  [[nodiscard]] bool any(bool TraceLosses::* flag) const {
    return std::ranges::any_of(traces_, flag);
  }

  [[nodiscard]] double share(LossKind kind) const {
    double lost = 0;
    for (const TraceLosses& trace : traces_) lost += trace.lost(kind);
    return lost / seconds_;
  }

  [[nodiscard]] const TraceLosses& worst(LossKind kind) const {
    return *std::ranges::max_element(traces_, {}, [&](const auto& one) { return one.lost(kind); });
  }

  // The innermost section that has most of it, or else the largest.
  [[nodiscard]] std::pair<Path, bool> main_place(LossKind kind) const {
    const TimeByPlace& own = worst(kind).losses.at(kind).places;
    TimeByPlace inclusive;
    for (const auto& [place, seconds] : own.places) {
      Path path = place;
      for (; path != outermost(path); path.pop_back()) inclusive.places[path] += seconds;
      inclusive.places[path] += seconds;
    }
    Path most = inclusive.largest();
    const double half = own.seconds() / 2;
    for (const auto& [place, seconds] : inclusive.places) {
      if (seconds > half && place.size() > most.size()) most = place;
    }
    return {most, inclusive.places[most] > half};
  }

  [[nodiscard]] std::string where(LossKind kind) const {
    const auto [place, has_most] = main_place(kind);
    if (place.empty() || place == gap_path("outside any phase")) return "";
    return (has_most ? ", most of it " : ", the largest part of it ") + in_place(place);
  }

  [[nodiscard]] std::string amount(LossKind kind) const {
    return whole_percent(share(kind)) + of_the_time_ + where(kind);
  }

  void keep_incidents() {
    for (const Finding& each : run_.diagnoses) {
      const bool is_straggler = is_kind_of(kFindings.straggler, each);
      has_straggler_ = has_straggler_ || is_straggler;
      if (is_straggler || is_kind_of(kFindings.sudden_slowdown, each) ||
          is_kind_of(kFindings.periodic_spikes, each))
        found_.push_back(each);
    }
  }

  Finding& add(const FindingType& type, LossKind kind, const std::string& evidence,
               const std::string& more = "") {
    const double lost = share(kind);
    const double gain = 1 / std::max(1 - lost, 0.01);
    const std::string faster =
        gain < 2 ? whole_percent(gain - 1) + " faster" : format_factor(gain) + " as fast";
    Finding& finding = found_.emplace_back(make_finding(
        type, evidence + "." + more + " Fixing this would make the job at most " + faster + "."));
    finding.section = if_section(main_place(kind).first);
    finding.ratio = gain;
    finding.evidence = {{"share", lost}, {steps_ > 0 ? "step_s" : "trace_s", mean_seconds()}};
    const TraceLosses& trace = worst(kind);
    if (traces_.size() > 1 && trace.rank && trace.lost(kind) > 0.75 * lost * seconds_) {
      blame_rank(finding, trace.rank);
      finding.message +=
          " Nearly all of the lost time is on rank " + std::to_string(*trace.rank) + ".";
    }
    if (const std::optional<Hotspot>& code = trace.losses.at(kind).code) {
      BlamedCode blamed;
      blamed.causes.push_back({.hotspot = *code, .thread = ""});
      name_code(finding, blamed);
    }
    return finding;
  }

  // What only the straggler loses is why the others wait for it.
  void join_with_straggler() {
    const auto straggler = std::ranges::find_if(
        found_, [](const Finding& each) { return is_kind_of(kFindings.straggler, each); });
    if (straggler == found_.end()) return;
    const auto is_its_cause = [&](const Finding& each) {
      return is_kind_of(kFindings.input, each) && share_a_rank(each, *straggler);
    };
    const auto cause = std::ranges::find_if(found_, is_its_cause);
    if (cause == found_.end()) return;
    straggler->advice = cause->advice;
    straggler->frames = cause->frames;
    if (!cause->frames.empty()) {
      const Frame& frame = cause->frames.front();
      straggler->message +=
          " That time is in " +
          describe_code({.function = frame.function, .file = frame.file, .line = frame.line}) + ".";
    }
    found_.erase(cause);
  }

  void add_input() {
    if (share(LossKind::input) < kTraceLimit) return;
    const bool has_no_workers = worst(LossKind::input).has_loader_without_workers;
    add(has_no_workers ? kFindings.no_workers : kFindings.input, LossKind::input,
        std::string("Data loading is a bottleneck: ") +
            (has_device_ ? "the device waits for input for " : "waiting for input takes ") +
            amount(LossKind::input),
        has_no_workers ? " The loop's own thread loads each batch." : "");
  }

  void add_communication() {
    // The wait for a straggler is in its own finding.
    if (share(LossKind::communication) < kTraceCommunicationLimit || has_straggler_) return;
    add(kFindings.communication, LossKind::communication,
        (has_device_ ? "Collectives run without overlapping any computation for "
                     : "Waiting in collectives takes ") +
            whole_percent(share(LossKind::communication)) + of_the_time_,
        traces_.size() == 1 ? " That includes any wait for a slower rank, which the traces of all "
                              "ranks would show."
                            : "");
  }

  void add_host_limits() {
    if (share(LossKind::compilation) >= kTraceLimit)
      add(kFindings.recompiled_shapes, LossKind::compilation,
          "Compiling takes " + amount(LossKind::compilation));
    if (share(LossKind::host_work) < (has_device_ ? kTraceLimit : kTraceOwnCodeLimit)) return;
    if (has_device_) {
      const TraceLosses& trace = worst(LossKind::host_work);
      add(kFindings.host_work, LossKind::host_work,
          "The host (CPU) is a bottleneck: its work between launches leaves the device idle for " +
              amount(LossKind::host_work),
          trace.working_operator.empty()
              ? ""
              : " " + quoted_name(trace.working_operator) + " has " +
                    whole_percent(trace.share_of_working_operator) + " of that time.");
      return;
    }
    // What is missing may be the operators of another thread.
    if (worst(LossKind::host_work).coverage.is_cut) return;
    const bool is_in_pass = names_computation(outermost(main_place(LossKind::host_work).first));
    add(is_in_pass ? kFindings.pass_code : kFindings.costly_code, LossKind::host_work,
        "Code outside torch's operators takes " + amount(LossKind::host_work));
  }

  void add_device_limits() {
    if (share(LossKind::copies) >= kTraceLimit) {
      add(kFindings.copies, LossKind::copies,
          "Host-to-device copies are a bottleneck: the device waits for them for " +
              amount(LossKind::copies));
    }
    if (share(LossKind::sync) >= kTraceLimit) {
      const TraceLosses& trace = worst(LossKind::sync);
      add(kFindings.sync, LossKind::sync,
          "A synchronizing call, " + quoted_name(trace.waiting_call) + " " +
              in_place(trace.waiting_place) +
              ", drains the device's queue, and the device is then idle for " +
              whole_percent(share(LossKind::sync)) + of_the_time_)
          .section = if_section(trace.waiting_place);
    }
    if (share(LossKind::driver) >= kTraceLimit) {
      add(kFindings.slow_driver_calls, LossKind::driver,
          "The device waits for allocations and other slow driver calls for " +
              amount(LossKind::driver));
    }
    if (share(LossKind::launches) >= kTraceLaunchLimit) {
      add(kFindings.launches, LossKind::launches,
          "Kernel launches are a bottleneck: the device waits for the next kernel for " +
              amount(LossKind::launches),
          " The profiler slows the host, so that share is lower without it.");
    }
  }

  [[nodiscard]] std::string longest_operator() const {
    if (!run_.operators || run_.operators->operators.empty()) return "";
    const OperatorProfile& profile = *run_.operators;
    Seconds whole{};
    for (const KernelStats& kernel : profile.kernels) whole += kernel.total;
    for (const OperatorStats& each : profile.operators)
      whole += profile.device ? Seconds{} : each.self;
    const Seconds time = ranked_time(profile.operators.front(), profile);
    if (time <= whole / 10) return "";
    return " " + quoted_name(profile.operators.front().name) + " has " +
           whole_percent(time / whole) +
           (profile.device ? " of the kernels' time." : " of the operators' time.");
  }

  [[nodiscard]] std::string what_a_trace_shows() const {
    std::vector<std::string> checked{"other work on the host"};
    std::vector<std::string> unchecked{"slowdowns and hangs (a trace is too short)"};
    if (has_device_) checked.insert(checked.begin(), {"launches", "synchronizing calls"});
    if (any(&TraceLosses::has_loader)) checked.emplace_back("waits for input");
    if (share(LossKind::communication) > 0) checked.emplace_back("waits in collectives");
    if (run_.processes.front().world_size > 1) {
      if (!run_.spread.empty() && run_.snapshot.steps.communication()) {
        checked.emplace_back("stragglers");
      } else {
        unchecked.emplace_back(
            "stragglers (that needs the steps and collectives of several ranks)");
      }
    }
    return " Checked: " + listed(checked) + ". Not checked: " + listed(unchecked) + ".";
  }

  void add_verdict() {
    const double busy = busy_seconds_ / seconds_;
    const std::string of_work = whole_percent(busy) + of_the_time_;
    if (const double unseen = share(LossKind::unseen); unseen >= kTraceLimit) {
      found_.push_back(make_finding(
          kFindings.partial_trace,
          "For " + whole_percent(unseen) + of_the_time_ +
              ", no kernel shows while the host waits for the device or has work queued on it. The "
              "device is then likely busy with work that is not in the trace, or with another "
              "process's, so that time is no proof of an idle device."));
      return;
    }
    if (std::ranges::any_of(found_,
                            [](const Finding& each) { return each.severity != Severity::info; }))
      return;
    if (const TraceCoverage& coverage = traces_.front().coverage; coverage.may_lack_device) {
      found_.push_back(make_finding(kFindings.partial_trace, std::string(coverage.note())));
    } else if (traces_.front().share_of_each_device < kLeastDeviceBusy) {
      found_.push_back(make_finding(
          kFindings.devices_take_turns,
          "The process's devices take turns: on average, each has work for " + of_work + "."));
    } else if (busy < (has_device_ ? kLeastDeviceBusy : kLeastInOperators)) {
      found_.push_back(
          make_finding(kFindings.scattered_losses,
                       (has_device_ ? "The device has work for only " : "Operators run for only ") +
                           of_work + ", and no single lasting cause accounts for the rest."));
    } else {
      add_all_clear(busy, of_work);
    }
  }

  void add_all_clear(double busy, const std::string& of_work) {
    const std::string clear =
        "No fault was found in " + (steps_ > 0 ? counted(steps_, "step") : "the trace") + ".";
    Finding finding =
        has_device_
            ? make_finding(kFindings.device_bound,
                           "The device is the limit. It has work for " + of_work + ". " + clear)
            : make_finding(kFindings.all_clear, clear + " Operators run for " + of_work + ".");
    finding.message += longest_operator() + what_a_trace_shows();
    finding.evidence[steps_ > 0 ? "step_s" : "trace_s"] = mean_seconds();
    if (has_device_) finding.evidence["device_busy"] = busy;
    found_.insert(found_.begin(), std::move(finding));
  }

  const Run& run_;
  std::span<const TraceLosses> traces_;
  // Summed over the traces.
  double seconds_ = 0;
  double busy_seconds_ = 0;  // of the mean device
  std::uint64_t steps_ = 0;
  bool has_device_ = false;
  std::string of_the_time_;
  bool has_straggler_ = false;
  std::vector<Finding> found_;
};

}  // namespace

std::vector<Finding> diagnose_traces(const Run& run, std::span<const TraceLosses> traces) {
  return TraceDiagnosis(run, traces).diagnose();
}

}  // namespace stepwatch::detail
