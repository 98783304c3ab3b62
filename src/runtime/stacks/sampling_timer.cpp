#include "runtime/stacks/sampling_timer.hpp"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>
#include <thread>
#include <utility>

namespace stepwatch::detail {
namespace {

// The kernel's sched_attr, which older C libraries lack.
struct SchedulingAttributes {
  std::uint32_t size = sizeof(SchedulingAttributes);
  std::uint32_t policy = 0;
  std::uint64_t flags = 0;
  std::int32_t nice = 0;
  std::uint32_t priority = 0;
  std::uint64_t runtime_ns = 0;
  std::uint64_t deadline_ns = 0;
  std::uint64_t period_ns = 0;
};

// From Linux 6.12 a thread with a shorter slice preempts others as it wakes, and gets no more CPU
// time for it. Earlier kernels ignore the slice, and favour a thread that mostly sleeps anyway.
void ask_for_short_slice() {
  SchedulingAttributes own;
  if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) != 0) return;
  if (own.policy != SCHED_OTHER && own.policy != SCHED_BATCH) return;
  own.policy = SCHED_OTHER;  // a batch thread never preempts
  own.runtime_ns = 100'000;
  syscall(SYS_sched_setattr, 0, &own, 0);
}

}  // namespace

Seconds thread_cpu_time() noexcept {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

SamplingTimer::SamplingTimer() : schedule_(woke_at_.time_since_epoch().count()) {
  ask_for_short_slice();
  prctl(PR_SET_TIMERSLACK, 1UL);  // or it would wake together with the program's own timers
}

Seconds SamplingTimer::sleep(Seconds wanted, Seconds other_cost, unsigned samplers) {
  std::this_thread::sleep_for(schedule_.next_sleep(wanted));
  const auto woke_before = std::exchange(woke_at_, std::chrono::steady_clock::now());
  const Seconds cpu_time_before = std::exchange(cpu_time_, thread_cpu_time());
  return schedule_.wake(woke_at_ - woke_before,
                        (cpu_time_ - cpu_time_before + other_cost) * samplers);
}

}  // namespace stepwatch::detail
