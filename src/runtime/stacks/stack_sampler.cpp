#include "runtime/stacks/stack_sampler.hpp"

#include <chrono>
#include <utility>

#include "base/background_thread.hpp"
#include "base/forks.hpp"
#include "base/sums.hpp"
#include "runtime/stacks/loader_workers.hpp"
#include "runtime/stacks/sampled_threads.hpp"
#include "runtime/stacks/sampling_timer.hpp"
#include "system/stacks/python_reader.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kLongestBatchNs = 1'000'000'000;

struct RunningSamplers {
  std::atomic<unsigned> count{0};
};

class SamplingLoop : NonCopyable {
 public:
  SamplingLoop(const PythonInterpreter& interpreter, StackFeed& feed)
      : reader_(interpreter), feed_(feed), threads_(interpreter.stepwatch_folder) {
    running_.fetch_add(1);
    feed_.take_cost();  // of an earlier sampler
  }

  ~SamplingLoop() {
    if (running_.fetch_sub(1) == 1 && slots_ != nullptr) slots_->set_interval(Seconds(0));
  }

  void sleep() { weight_ = timer_.sleep(wanted_, feed_.take_cost(), running_.load()); }

  // False once nothing can be read.
  bool sample(Collector& collector) {
    SharedState& shared = *collector.shared();
    const std::uint64_t now_ns = shared.now_ns();
    wanted_ = sample_interval_at(age_of_loop(shared, now_ns));
    slots_ = worker_slots_if_any();
    const bool is_paused = feed_.is_paused.load();
    if (slots_ != nullptr) slots_->set_interval(is_paused ? Seconds(0) : timer_.mean_interval());
    if (is_paused) return true;

    shared.stacks_sampled_ns.store(now_ns, std::memory_order_relaxed);
    threads_.look(collector);
    bool is_due = false;
    feed_.add_to_batch([&](StackSamples& batch) {
      add_sample(batch, now_ns);
      batch.off_reason = reader_.off_reason();
      is_due = batch.samples.empty() || now_ns - batch.samples.front().now_ns >= kLongestBatchNs;
    });
    if (is_due || !reader_.off_reason().empty()) feed_.deliver_batch(shared);
    return reader_.off_reason().empty();
  }

 private:
  // A set-up ages too, but the loop starts young, as does each run.
  Seconds age_of_loop(const SharedState& shared, std::uint64_t now_ns) {
    const std::uint64_t stage = 1 + (2 * feed_.runs()) + (shared.has_steps.load() ? 1 : 0);
    if (std::exchange(stage_, stage) != stage) stage_began_ns_ = now_ns;
    return to_seconds(minus_or_zero(now_ns, stage_began_ns_));
  }

  void add_sample(StackSamples& batch, std::uint64_t now_ns) {
    if (batch.table.stack_count() == 1) {
      reader_.forget_table();
      threads_.forget_names();
      workers_.forget_table();
    }
    StackSample sample = threads_.sample_of(reader_.read(batch.table), batch);
    if (slots_ != nullptr) {
      const Seconds steady_now = std::chrono::steady_clock::now().time_since_epoch();
      workers_.add_threads(*slots_, to_ns(steady_now), sample, batch);
    }
    sample.now_ns = now_ns;
    sample.weight_ns = to_ns(weight_);
    if (!sample.threads.empty()) batch.samples.push_back(std::move(sample));
  }

  std::atomic<unsigned>& running_ = one_for_this_process<RunningSamplers>().count;
  PythonReader reader_;
  StackFeed& feed_;
  SamplingTimer timer_;
  SampledThreads threads_;
  LoaderWorkers workers_;
  WorkerSlots* slots_ = nullptr;
  Seconds wanted_ = sample_interval_at(Seconds(0));
  Seconds weight_{0};
  std::uint64_t stage_ = 0;
  std::uint64_t stage_began_ns_ = 0;
};

}  // namespace

StackSampler::StackSampler(const PythonInterpreter& interpreter,
                           const std::shared_ptr<Collector>& collector,
                           std::shared_ptr<Watchdog> watchdog) {
  if (!interpreter.off_reason.empty()) {
    watchdog->stacks().add_to_batch(
        [&](StackSamples& batch) { batch.off_reason = interpreter.off_reason; });
    return;
  }
  start_background_thread("stepwatch-stack", [interpreter, shared = collector->shared(),
                                              stopped = stopped_, watchdog = std::move(watchdog)] {
    shared->guarded([&] {
      SamplingLoop loop(interpreter, watchdog->stacks());
      for (loop.sleep(); !stopped->load(); loop.sleep()) {
        const std::shared_ptr<Collector> alive = shared->collector.lock();
        if (!alive || !loop.sample(*alive)) break;
      }
    });
  });
}

}  // namespace stepwatch::detail
