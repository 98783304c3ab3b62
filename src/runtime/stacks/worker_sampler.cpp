#include "runtime/stacks/worker_sampler.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include "base/background_thread.hpp"
#include "base/sums.hpp"
#include "runtime/stacks/sampling_timer.hpp"
#include "runtime/stacks/worker_slots.hpp"
#include "runtime/stacks/worker_stack.hpp"
#include "system/stacks/python_reader.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostStacksOfWorker = 4096;
constexpr Seconds kIdleInterval(0.1);
constexpr Seconds kSlackOfWorker(0.02);

// By id, so that a child of the worker is none.
std::atomic<pid_t> sampled_worker{0};
std::atomic<pid_t> stopped_worker{0};

class WorkerSampler {
 public:
  WorkerSampler(const PythonInterpreter& interpreter, WorkerSlots& slots, std::uint32_t number)
      : reader_(interpreter), slots_(slots) {
    state_.number = number;
  }

  void run(std::size_t slot) {
    SamplingTimer timer;
    while (stopped_worker.load() != process_ && reader_.off_reason().empty()) {
      const Seconds wanted = slots_.interval();
      if (wanted > Seconds(0) && read()) {
        const Seconds due = std::chrono::steady_clock::now().time_since_epoch() +
                            (2 * std::max(wanted, timer.mean_interval())) + kSlackOfWorker;
        state_.overdue_at_ns = to_ns(due);
        slots_.write(slot, state_);
      }
      timer.sleep(wanted > Seconds(0) ? std::min(wanted, Seconds(1)) : kIdleInterval);
    }
  }

 private:
  bool read() {
    if (table_.stack_count() > kMostStacksOfWorker) {
      table_ = {};
      reader_.forget_table();
      encoded_ = kEmptyStack;
    }
    const std::vector<PythonThread>& threads = reader_.read(table_);
    const auto main =
        std::ranges::find(threads, static_cast<std::uint32_t>(process_), &PythonThread::thread);
    if (main == threads.end() || main->stack == kEmptyStack) return false;
    state_.activity = main->activity;
    if (std::exchange(encoded_, main->stack) != main->stack)
      state_.stack = encode_worker_stack(table_, main->stack, kMostWorkerStackBytes);
    return true;
  }

  const pid_t process_ = getpid();
  PythonReader reader_;
  WorkerSlots& slots_;
  StackTable table_;
  StackId encoded_ = kEmptyStack;
  WorkerState state_;
};

}  // namespace

void sample_as_worker(const PythonInterpreter& interpreter, int slots_id, std::uint32_t number) {
  const pid_t process = getpid();
  if (sampled_worker.exchange(process) == process || !interpreter.off_reason.empty()) return;
  start_background_thread("stepwatch-stack", [=]() noexcept {
    const auto own = static_cast<std::uint32_t>(process);
    try {
      const std::unique_ptr<WorkerSlots> slots = WorkerSlots::attach(slots_id);
      const std::optional<std::size_t> slot = slots ? slots->claim(own) : std::nullopt;
      if (!slot) return;
      WorkerSampler(interpreter, *slots, number).run(*slot);
      slots->release(*slot, own);
    } catch (const std::exception&) {
      return;  // out of memory; the parent finds it overdue, and leaves it out
    }
  });
}

bool is_sampled_worker() noexcept { return sampled_worker.load() == getpid(); }

void stop_sampling_as_worker() noexcept { stopped_worker.store(getpid()); }

}  // namespace stepwatch::detail
