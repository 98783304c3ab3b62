#include "runtime/capture/capture.hpp"

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/background_thread.hpp"
#include "base/environment.hpp"
#include "runtime/capture/definitions_in_use.hpp"
#include "runtime/facts.hpp"
#include "runtime/live/flight_recorder.hpp"
#include "runtime/operator_profiling.hpp"
#include "runtime/stacks/sampling_timer.hpp"
#include "system/machine.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::chrono::milliseconds kPatience(5000);
constexpr std::chrono::milliseconds kSlice(100);
// The first flushes come this many times sooner, for workers that are killed young.
constexpr double kFirstFlushDivisor = 16;

bool is_in_stall(const std::optional<Incidents>& incidents) {
  return incidents && !incidents->stalls.empty() && !incidents->stalls.back().ended;
}

}  // namespace

Capture::Capture(std::shared_ptr<Collector> collector, std::shared_ptr<Watchdog> watchdog,
                 CapturePlan plan)
    : collector_(std::move(collector)),
      watchdog_(std::move(watchdog)),
      plan_(std::move(plan)),
      subscription_(collector_->subscribe()),
      started_ns_(collector_->shared()->now_ns()),
      steps_before_(collector_->shared()->closed_steps.load()),
      stacks_(std::make_shared<UnsavedStacks>(started_ns_, plan_.options.max_file_bytes)) {
  watchdog_->stacks().subscribe(stacks_);
}

Capture::~Capture() { collector_->unsubscribe(subscription_); }

void Capture::launch(bool check_folder) {
  const std::scoped_lock lock(mutex_);
  if (launched_ || finishing_) return;
  if (check_folder) file_ = create_run_file(plan_.directory, plan_.run_id);
  start_background_thread("stepwatch", [self = shared_from_this()] { self->run(); });
  launched_ = true;
  watchdog_->start();
}

bool Capture::request_flush(bool last) noexcept {
  std::unique_lock lock(mutex_);
  finishing_ = finishing_ || last;
  if (!launched_) return true;
  const std::uint64_t ticket = ++requested_;
  changed_.notify_all();
  // In slices, so that the time for which the process is stopped does not count.
  for (auto left = kPatience; left > std::chrono::milliseconds(0); left -= kSlice) {
    if (changed_.wait_for(lock, kSlice, [&] { return served_ >= ticket || finished_; }))
      return last_write_succeeded_;
  }
  warn("gave up waiting for the run file to be written");
  return false;
}

void Capture::run() noexcept {
  Seconds interval = plan_.options.flush_interval / kFirstFlushDivisor;
  std::unique_lock lock(mutex_);
  while (!finished_) {
    const std::uint64_t serving = requested_;
    const bool last = finishing_;
    const bool was_asked = last || serving != served_;
    lock.unlock();
    const bool succeeded = try_write(last, was_asked);
    lock.lock();
    last_write_succeeded_ = succeeded;
    served_ = serving;
    finished_ = last;
    changed_.notify_all();
    changed_.wait_for(lock, interval, [&] { return requested_ != served_ || finished_; });
    interval = std::min(2 * interval, plan_.options.flush_interval);
  }
}

bool Capture::try_write(bool last, bool was_asked) noexcept {
  try {
    write(last, was_asked);
    return true;
  } catch (const std::exception& error) {
    ++unwritten_.recorded.dropped.failed_writes;
    if (last || !std::exchange(warned_, true)) {
      collector_->shared()->guarded([&] {
        warn(error.what() +
             std::string(last ? ". What was recorded since the last good write is not saved."
                              : ". Recording goes on, and the write will be tried again."));
      });
    }
    return false;
  }
}

const StackSamples* Capture::stacks_to_write(const Status& status,
                                             const std::optional<Incidents>& incidents,
                                             bool was_asked) {
  SharedState& shared = *collector_->shared();
  const std::uint64_t steps = minus_or_zero(shared.closed_steps.load(), steps_before_);
  if (!was_asked && !stacks_->are_due(status, steps, is_in_stall(incidents))) return nullptr;
  watchdog_->stacks().catch_up(shared);
  return &stacks_->to_write();
}

std::shared_ptr<const RankCollectives> Capture::look_at_collectives(const Status& status,
                                                                    bool in_stall) {
  SharedState& shared = *collector_->shared();
  const std::uint64_t steps = shared.closed_steps.load();
  std::shared_ptr<const RankCollectives> seen;
  shared.guarded([&] {
    seen = shared.collectives.look(
        {.now_ns = status.now_ns,
         .closed_steps = steps,
         .seems_stuck = in_stall || !status.step ||
                        stacks_->seems_stuck(status, minus_or_zero(steps, steps_before_)),
         .is_last = status.ended});
  });
  return seen ? seen : shared.collectives.latest();
}

void Capture::look_for_profile_request() {
  ProfileSchedule& schedule = watchdog_->diagnosis().profile_schedule();
  if (!schedule.is_on() || !looks_for_request_.take(collector_->shared()->now_ns())) return;
  std::error_code error;
  const auto requested_at =
      std::filesystem::last_write_time(profile_request_file(plan_.directory, plan_.run_id), error);
  if (!error && std::exchange(profile_requested_at_, requested_at) != requested_at)
    schedule.request();
}

void Capture::write(bool last, bool was_asked) {
  look_for_profile_request();
  SharedState& shared = *collector_->shared();
  // The open step's age must not be that of a step which this flush already holds.
  const std::uint64_t token = shared.step_token.load();
  Status status{.unix_s = unix_seconds(),
                .now_ns = shared.now_ns(),
                .ended = last,
                .open = collector_->open_spans(),
                .step = {}};
  status.step = shared.open_step(status.open);
  unwritten_.merge(collector_->take(subscription_, last));
  if (status.step) status.step->pending_before = last ? 0 : shared.steps.pending_count();
  if (status.step && shared.step_token.load() != token) status.step->age_ns = 0;
  status.now_ns = shared.now_ns();
  for (const SensorReading& reading : unwritten_.observed.readings) peak_memory_.add(reading);
  peak_memory_.merge({.resident = peak_resident_bytes()});
  status.peak_memory = peak_memory_;
  if (last) {
    RawTrace trace = trace_of_the_end(*collector_, started_ns_);
    if (!trace.calls.empty()) unwritten_.observed.traces.push_back(std::move(trace));
  }
  std::optional<Incidents> incidents;
  if (status.step && !status.step->is_first)
    incidents = watchdog_->diagnosis().incidents(*collector_, last);
  const StackSamples* stacks = stacks_to_write(status, incidents, was_asked);
  const auto collectives = look_at_collectives(status, is_in_stall(incidents));
  shared.catalog.update(paths_);

  RunWriter& writer = current_writer(last, was_asked);
  if (unwritten_.earlier_steps_were_setup) writer.forget_steps();
  apply_rank_override(identity_.process);
  identity_.process.definitions = definitions_in_use(shared);
  const Seconds cpu_time_before = thread_cpu_time();
  writer.append({.identity = identity_,
                 .delta = unwritten_,
                 .paths = paths_,
                 .basis = collector_->basis(),
                 .declared = shared.profiles.declarations(),
                 .facts = current_facts(shared),
                 .status = status,
                 .incidents = std::move(incidents),
                 .stacks = stacks,
                 .collectives = collectives.get(),
                 .job = &job_});
  if (stacks != nullptr) {
    // Samples are most of such a flush, unless the program asks for one at every step.
    if (!was_asked && !stacks->samples.empty())
      watchdog_->stacks().charge(thread_cpu_time() - cpu_time_before);
    stacks_->note_written(status.now_ns);
  }
  unwritten_ = {};
  unwritten_since_unix_s_ = status.unix_s;
  unwritten_since_ns_ = status.now_ns;
  try {
    writer.compact_if_due();
  } catch (const Error& error) {
    if (!std::exchange(warned_of_size_, true))
      warn(error.what() + std::string(". Nothing is lost, but the run file is over its limit."));
  }
}

RunWriter& Capture::current_writer(bool last, bool was_asked) {
  const bool by_name = was_asked || looks_for_file_.take(collector_->shared()->now_ns());
  // A folder that is missing may only be unmounted, so it is made again only at the very end.
  std::error_code error;
  if (writer_ && writer_->has_lost_its_file(by_name) &&
      (last || std::filesystem::is_directory(plan_.directory, error))) {
    writer_.reset();
    file_.clear();
    ++lost_files_;
  }
  return writer_ ? *writer_ : begin_file();
}

RunWriter& Capture::begin_file() {
  // Under another name than a lost one's, which may yet come back.
  if (file_.empty()) file_ = create_run_file(plan_.directory, plan_.run_id, lost_files_);
  identity_ = {
      .run_id = plan_.run_id, .process = describe_this_process(), .start_ns = unwritten_since_ns_};
  identity_.process.started_unix_s = unwritten_since_unix_s_;
  job_ = job_variables();
  const auto lost_s = (unwritten_since_ns_ - started_ns_) / 1'000'000'000;
  return writer_.emplace(file_, plan_.options.max_file_bytes,
                         lost_files_ == 0
                             ? ""
                             : "the file with its process's first " + std::to_string(lost_s) +
                                   " s was removed while it ran");
}

}  // namespace stepwatch::detail
