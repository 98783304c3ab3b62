// A loader that starts its workers again for each epoch.
#include "base/sums.hpp"
#include "base/units.hpp"
#include "diagnosis/pitfalls/checks.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kFewestRestarts = 2;
constexpr double kCostlyRestarts = 0.05;  // of the loop's time
// Beside a tiny model even a fork shows, and nobody waits for that.
constexpr double kLeastRestartsS = 0.5;

// What the workers' samples show, in seconds of all workers.
struct WorkerTime {
  std::optional<double> on_batches;
  StackTimes starting;
};

WorkerTime time_of_workers(const StackSamples& stacks) {
  WorkerTime time;
  const StackTimes times = times_of(stacks, [](const StackSample&, const ThreadStack& thread) {
    return thread.role == ThreadRole::worker;
  });
  for (const auto& [stack, seconds] : times) {
    if (has_call(stacks.table, stack, "fetch", "_utils/fetch.py")) {
      accumulate(time.on_batches, seconds);
    } else if (!has_call(stacks.table, stack, "get", "multiprocessing/queues.py")) {
      time.starting[stack] = seconds;
    }
  }
  // They were sampled, and never at a batch.
  if (!times.empty() && !time.on_batches) time.on_batches = 0;
  return time;
}

// Workers that stay still have to make each epoch's first batch, while the loop waits.
double seconds_to_save(const Loader& loader, const WorkerTime& workers) {
  const WorkerStarts& sum = loader.restarts;
  const auto starts = static_cast<double>(sum.count);
  double batch_s = sum.first_batch_s / starts;
  // After its first batch, each worker made the rest of its own within that time.
  const double rounds = static_cast<double>(sum.batches) / static_cast<double>(loader.workers);
  if (rounds >= 2 * starts) batch_s = std::min(batch_s, sum.rest_s / (rounds - starts));
  const auto sampled =
      ratio(workers.on_batches, static_cast<double>(sum.batches + loader.first_batches));
  batch_s = std::min(batch_s, sampled.value_or(batch_s));
  return sum.start_and_stop_s + sum.first_batch_s - (starts * batch_s);
}

std::string name_start_of_workers(Pitfall& pitfall, const Loader& loader, const StackTable& table,
                                  const StackTimes& starting) {
  const std::vector<Hotspot> hotspots = hotspots_of(table, starting);
  const double all = total_of(starting);
  if (hotspots.empty() || !hotspots.front().at.code.is_own ||
      hotspots.front().at.seconds < all / 3) {
    const std::string runs = pitfall.name_line(" Each new worker runs ", loader.init_function);
    return runs.empty() ? "" : runs + ".";
  }
  const Hotspot& most = hotspots.front();
  pitfall.finding.frames.push_back(frame_of(most.at, all));
  for (const LineTime& call : most.calls) pitfall.finding.frames.push_back(frame_of(call, all));
  return " New workers spend " + whole_percent(most.at.seconds / all) + " of their start in " +
         describe_hotspot(most) + ".";
}

}  // namespace

std::optional<Pitfall> find_worker_restarts(const CheckedProcess& checked) {
  const StackSamples& stacks = checked.process.detectors->stacks();
  const WorkerTime workers = time_of_workers(stacks);
  const Loader* worst = nullptr;
  double lost_s = kLeastRestartsS;
  for (const Loader& loader : checked.process.facts.loaders) {
    if (loader.workers == 0 || loader.restarts.count < kFewestRestarts) continue;
    if (const double own = seconds_to_save(loader, workers); own >= lost_s) {
      worst = &loader;
      lost_s = own;
    }
  }
  const double share = checked.share_of_loop(lost_s).value_or(0);
  if (worst == nullptr || share < kCostlyRestarts) return std::nullopt;

  const WorkerStarts& sum = worst->restarts;
  const bool is_made_again = 2 * sum.new_loaders > sum.count;
  const auto starts = static_cast<double>(sum.count);
  Pitfall pitfall{
      make_finding(is_made_again ? kFindings.new_loaders : kFindings.worker_restarts, "")};
  std::string message = std::string("The first batch of each ") +
                        (worst->is_for_evaluation ? "evaluation" : "epoch") +
                        " waits for new loader workers: " + counted(sum.count, "restart") +
                        " cost " + format_time(Seconds(lost_s / starts)) + " each, or " +
                        whole_percent(share) + " of the loop's time.";
  message += name_start_of_workers(pitfall, *worst, stacks.table, workers.starting);
  if (worst->made_at) {
    message += pitfall.name_line(is_made_again ? " A new loader is made each time, in "
                                               : " The loader is made in ",
                                 worst->made_at) +
               ".";
  }
  pitfall.finding.message = message;
  pitfall.finding.evidence = {
      {"share_of_loop", share}, {"restarts", starts}, {"restart_s", lost_s / starts}};
  pitfall.is_same_loss = [evaluates = worst->is_for_evaluation, share,
                          lost_s](const Finding& each) {
    if (is_kind_of(kFindings.periodic_spikes, each)) {
      return each.section && stage_of(*each.section) == (evaluates ? Stage::eval : Stage::input) &&
             lost_s > evidence_figure(each, "lost_s") / 2;
    }
    return is_finding(evaluates ? kFindings.evaluation : kFindings.input, each) &&
           share > gain_of(each) / 2;
  };
  return pitfall;
}

}  // namespace stepwatch::detail
