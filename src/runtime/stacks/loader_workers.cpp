#include "runtime/stacks/loader_workers.hpp"

#include <unistd.h>

#include <atomic>
#include <utility>

#include "base/forks.hpp"
#include "base/sums.hpp"
#include "base/system_files.hpp"
#include "runtime/stacks/worker_stack.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::uint64_t kBetweenLifeChecksNs = 100'000'000;
// A worker's sampler can wait long for a core. After this, its last stack says nothing.
constexpr std::uint64_t kLongestSilenceNs = 2'000'000'000;

struct OwnWorkerSlots {
  std::atomic<WorkerSlots*> slots{nullptr};
};

}  // namespace

WorkerSlots* worker_slots_if_any() { return one_for_this_process<OwnWorkerSlots>().slots.load(); }

WorkerSlots* make_worker_slots(Seconds interval) {
  WorkerSlots* known = worker_slots_if_any();
  if (known != nullptr) return known;
  std::unique_ptr<WorkerSlots> made = WorkerSlots::create();
  if (made) made->set_interval(interval);
  auto& own = one_for_this_process<OwnWorkerSlots>().slots;
  return own.compare_exchange_strong(known, made.get()) ? made.release() : known;
}

LoaderWorkers::Life LoaderWorkers::life_of(std::uint32_t process) {
  const std::string status = first_line_of("/proc/" + std::to_string(process) + "/stat");
  const std::size_t name_end = status.rfind(") ");
  if (name_end == std::string::npos)  // it is gone, or /proc is
    return getpgid(static_cast<pid_t>(process)) < 0 ? Life::ended : Life::running;
  const char state = status[name_end + 2];
  if (state == 'X' || state == 'Z') return Life::ended;
  return state == 'T' || state == 't' ? Life::stopped : Life::running;
}

void LoaderWorkers::check_life(Worker& worker, std::uint64_t now_ns) {
  Life life = worker.life;
  if (now_ns <= worker.state.overdue_at_ns) {
    life = Life::running;
    worker.heard_ns = now_ns;
  } else if (now_ns >= worker.checked_ns + kBetweenLifeChecksNs) {
    life = life_of(worker.process);
    worker.checked_ns = now_ns;
    if (life == Life::stopped) worker.heard_ns = now_ns;
  }
  if (std::exchange(worker.life, life) != life) worker.is_named = false;
}

void LoaderWorkers::add_threads(WorkerSlots& slots, std::uint64_t now_ns, StackSample& sample,
                                StackSamples& batch) {
  for (std::size_t slot = 0; slot < kMostWorkers; ++slot) {
    const std::uint32_t process = slots.owner(slot);
    if (process == 0) continue;
    Worker& worker = workers_[slot];
    if (worker.process != process) worker = {.process = process, .state = {}};
    // During a write, the state from before it serves.
    if (slots.read(slot, latest_)) std::swap(latest_, worker.state);
    check_life(worker, now_ns);
    if (worker.life == Life::ended) slots.release(slot, std::exchange(worker.process, 0));
    if (worker.life == Life::ended || worker.state.stack.empty() ||
        minus_or_zero(now_ns, worker.heard_ns) > kLongestSilenceNs ||
        sample.threads.size() == kMostSampledThreads)
      continue;

    const auto [known, is_new] = stacks_.try_emplace(worker.state.stack);
    if (is_new) known->second = decode_worker_stack(worker.state.stack, batch.table);
    const std::optional<StackId> stack = known->second;
    if (!stack) continue;
    const bool is_stopped = worker.life == Life::stopped;
    const Activity activity = is_stopped ? Activity::blocked : worker.state.activity;
    sample.threads.push_back({.thread = process,
                              .stack = *stack,
                              .role = ThreadRole::worker,
                              .activity = activity,
                              .has_gil = activity == Activity::holds_gil});
    if (!std::exchange(worker.is_named, true)) {
      batch.thread_names[process] =
          "worker " + std::to_string(worker.state.number) + (is_stopped ? " (stopped)" : "");
    }
  }
}

void LoaderWorkers::forget_table() {
  stacks_.clear();
  for (Worker& worker : workers_) worker.is_named = false;
}

}  // namespace stepwatch::detail
