// The parts of the stack sampler that need no interpreter.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <random>
#include <thread>

#include "runtime/stacks/loader_workers.hpp"
#include "runtime/stacks/sample_schedule.hpp"
#include "runtime/stacks/unsaved_stacks.hpp"
#include "runtime/stacks/worker_stack.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

using detail::StackId;
using detail::StackSamples;
using detail::StackTable;
using detail::WorkerSlots;

constexpr std::uint64_t kNsInSecond = 1'000'000'000;

TEST(SampleSchedule, HoldsItsShareOfACoreWhateverASampleCosts) {
  for (const double cost_s : {5e-6, 100e-6, 20e-3}) {
    detail::SampleSchedule schedule(1);
    Seconds elapsed(0);
    Seconds weights(0);
    constexpr int kSamples = 2000;
    for (int sample = 0; sample < kSamples; ++sample) {
      const Seconds sleep = schedule.next_sleep(Seconds(0.01));
      weights += schedule.wake(sleep + Seconds(cost_s), Seconds(cost_s));
      elapsed += sleep + Seconds(cost_s);
    }
    const double interval_s = std::max(0.01, cost_s / detail::kSamplingShare);
    EXPECT_NEAR(elapsed.count() / kSamples, interval_s, 0.03 * interval_s);
    EXPECT_NEAR(weights / elapsed, 1, 0.03);
  }
}

TEST(SampleSchedule, DoesNotFallInWithStepsAsLongAsItsInterval) {
  detail::SampleSchedule schedule(1);
  Seconds now(0);
  Seconds in_first_third(0);
  while (now < Seconds(100)) {
    const Seconds sleep = schedule.next_sleep(Seconds(0.01));
    now += sleep;
    const Seconds weight = schedule.wake(sleep, Seconds(0));
    if (std::fmod(now.count(), 0.01) < 0.01 / 3) in_first_third += weight;
  }
  EXPECT_NEAR(in_first_third / now, 1.0 / 3, 0.015);
}

TEST(SampleSchedule, SpreadsALateWakingAndDropsAStop) {
  for (const auto& [delay_s, added_s] : {std::pair(0.05, 0.05), std::pair(60.0, 0.16)}) {
    detail::SampleSchedule schedule(1);
    Seconds weights(0);
    for (int sample = 0; sample < 300; ++sample) {
      const Seconds sleep = schedule.next_sleep(Seconds(0.01));
      const Seconds weight = schedule.wake(sleep + Seconds(sample == 0 ? delay_s : 0), Seconds(0));
      EXPECT_LE(weight.count(), 0.0201);
      weights += weight;
    }
    EXPECT_NEAR(weights.count(), 3 + added_s, 1e-6);
  }
}

TEST(SampleSchedule, SlowsFromAHundredASecondToTen) {
  EXPECT_DOUBLE_EQ(detail::sample_interval_at(Seconds(20)).count(), 0.01);
  EXPECT_DOUBLE_EQ(detail::sample_interval_at(Seconds(150)).count(), 0.05);
  EXPECT_DOUBLE_EQ(detail::sample_interval_at(Seconds(1e6)).count(), 0.1);
}

// With a flush each second, and steps of `step_s` until one sticks.
std::vector<std::uint64_t> seconds_of_writes(std::uint64_t step_s, std::uint64_t stuck_from_s,
                                             std::uint64_t from_s, std::uint64_t until_s) {
  detail::UnsavedStacks unsaved(0, 64U << 20U);
  std::vector<std::uint64_t> written;
  for (std::uint64_t now_s = 1; now_s <= until_s; ++now_s) {
    const std::uint64_t steps = std::min(now_s, stuck_from_s) / step_s;
    detail::Status status;
    status.now_ns = now_s * kNsInSecond;
    status.step.emplace().age_ns = (now_s - (steps * step_s)) * kNsInSecond;
    if (!unsaved.are_due(status, steps, false)) continue;
    unsaved.note_written(status.now_ns);
    if (now_s >= from_s) written.push_back(now_s);
  }
  return written;
}

TEST(UnsavedStacks, AreWrittenSeldomInAnOldRunButAtOnceWhenAStepSticks) {
  EXPECT_THAT(seconds_of_writes(1, 9999, 0, 8), testing::ElementsAre(1, 2, 3, 4, 6, 8));
  EXPECT_EQ(seconds_of_writes(1, 9999, 1001, 2000).size(), 100U);
  EXPECT_EQ(seconds_of_writes(5, 9999, 1001, 2000).size(), 100U);
  EXPECT_THAT(seconds_of_writes(1, 1000, 1004, 1004), testing::ElementsAre(1004));
  EXPECT_EQ(seconds_of_writes(1, 1000, 2001, 3000).size(), 100U);
}

TEST(UnsavedStacks, StayBoundedAndKeepTheirTimeWhileWritesFail) {
  constexpr std::size_t kMostBytes = 32U << 10U;
  detail::UnsavedStacks unsaved(0, 2 * kMostBytes);
  for (int second = 0; second < 2000; ++second) {
    StackSamples one;
    const detail::LineId line = one.table.add_line({.function = "f", .file = "a", .line = second});
    one.samples.push_back({.now_ns = second * kNsInSecond,
                           .weight_ns = kNsInSecond,
                           .step = {},
                           .threads = {{.stack = one.table.add_stack(0, line)}}});
    unsaved.add(one);
    if (second % 500 == 0) unsaved.to_write();
  }
  double seconds = 0;
  for (const detail::StackSample& sample : unsaved.to_write().samples) seconds += sample.seconds();
  EXPECT_EQ(seconds, 2000);
  EXPECT_LE(unsaved.to_write().bytes(), kMostBytes);
  unsaved.note_written(0);
  EXPECT_TRUE(unsaved.to_write().empty());
}

std::string encoded_stack(const std::vector<detail::CodeLine>& lines, std::size_t most = 10'000) {
  StackTable table;
  StackId stack = detail::kEmptyStack;
  for (const detail::CodeLine& line : lines) stack = table.add_stack(stack, table.add_line(line));
  return detail::encode_worker_stack(table, stack, most);
}

std::vector<detail::CodeLine> decoded_stack(const std::string& bytes) {
  StackTable table;
  std::vector<detail::CodeLine> lines;
  for (const auto* line : table.lines_of(detail::decode_worker_stack(bytes, table).value_or(0)))
    lines.push_back(*line);
  return lines;
}

TEST(WorkerStack, BeginsAtTheWorkersEntry) {
  const detail::CodeLine parent{"train", "train.py", 9, true};
  const detail::CodeLine fork{"Popen._launch", "/lib/multiprocessing/popen_fork.py", 71, false};
  const detail::CodeLine loop{"_worker_loop", "/torch/worker.py", 300, false};
  const detail::CodeLine load{"load", "data.py", 4, true};
  EXPECT_EQ(decoded_stack(encoded_stack({parent, fork, parent, fork, loop, load})),
            std::vector({loop, load}));
  EXPECT_EQ(decoded_stack(encoded_stack({parent, fork})), std::vector({fork}));

  std::vector deep(100, parent);
  deep.front() = loop;
  deep.back() = load;
  const std::string bytes = encoded_stack(deep, 500);
  EXPECT_LE(bytes.size(), 500U);
  EXPECT_EQ(decoded_stack(bytes).front(), loop);
  EXPECT_EQ(decoded_stack(bytes).back(), load);
}

TEST(WorkerStack, DamagedBytesGiveNoStackOrAWellFormedOne) {
  const std::string whole = encoded_stack({{"load", "data.py", 4, true}, {"read", "", 0, false}});
  EXPECT_TRUE(decoded_stack(whole.substr(0, whole.size() - 1)).empty());
  EXPECT_TRUE(decoded_stack(std::string(9000, '\0')).empty());
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string changed = whole;
    changed[at] = '\xff';
    for (const detail::CodeLine& line : decoded_stack(changed))
      EXPECT_EQ((line.function + line.file).find('\xff'), std::string::npos);
  }
}

TEST(WorkerSlots, AReadIsNeverTorn) {
  const auto parent = WorkerSlots::create();
  ASSERT_TRUE(parent);
  ASSERT_EQ(parent->claim(7), 0U);
  std::atomic<bool> done{false};
  std::thread worker([&] {
    for (std::uint32_t round = 0; !done.load(); ++round) {
      const std::uint32_t letter = round % 26;
      parent->write(0, {.number = letter,
                        .stack = std::string(100 + letter, static_cast<char>('a' + letter))});
      if (round % 4 == 0) std::this_thread::yield();
    }
  });
  detail::WorkerState state;
  int torn = 0;
  for (int reads = 0; reads < 20'000;) {
    if (!parent->read(0, state)) continue;
    ++reads;
    if (state.stack != std::string(100 + state.number, static_cast<char>('a' + state.number)))
      ++torn;
  }
  done.store(true);
  worker.join();
  EXPECT_EQ(torn, 0);
}

TEST(WorkerSlots, AreLimitedAndGoWithTheirLastUser) {
  auto parent = WorkerSlots::create();
  ASSERT_TRUE(parent);
  const int id = parent->id();
  auto worker = WorkerSlots::attach(id);
  ASSERT_TRUE(worker);
  for (std::uint32_t process = 1; process <= detail::kMostWorkers; ++process)
    EXPECT_TRUE(worker->claim(process));
  EXPECT_FALSE(worker->claim(999));
  worker->write(4, {.stack = "old"});
  parent->release(4, 5);
  EXPECT_EQ(worker->claim(999), 4U);
  detail::WorkerState state;
  EXPECT_FALSE(parent->read(4, state)) << "that is its last owner's stack";
  parent.reset();
  worker.reset();
  EXPECT_FALSE(WorkerSlots::attach(id));
}

TEST(LoaderWorkers, AnOverdueWorkerIsLeftOutOnceDeadOrLongSilent) {
  const pid_t dead = fork();
  if (dead == 0) _exit(0);
  waitpid(dead, nullptr, 0);
  const auto slots = WorkerSlots::create();
  ASSERT_TRUE(slots);
  for (const pid_t process : {dead, getpid()}) {
    slots->write(
        slots->claim(process).value_or(0),
        {.overdue_at_ns = 10 * kNsInSecond, .stack = encoded_stack({{"f", "a", 1, true}})});
  }
  detail::LoaderWorkers workers;
  StackSamples batch;
  const auto count_at = [&](std::uint64_t now_s) {
    detail::StackSample sample;
    workers.add_threads(*slots, now_s * kNsInSecond, sample, batch);
    return sample.threads.size();
  };
  EXPECT_EQ(count_at(10), 2U);
  EXPECT_EQ(count_at(11), 1U);
  EXPECT_EQ(slots->owner(0), 0U);
  EXPECT_EQ(count_at(13), 0U);
  EXPECT_EQ(slots->owner(1), static_cast<std::uint32_t>(getpid()));
}

}  // namespace
}  // namespace stepwatch::test
