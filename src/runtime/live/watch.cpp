#include "runtime/live/watch.hpp"

#include <bit>
#include <chrono>
#include <thread>
#include <utility>

#include "base/background_thread.hpp"
#include "base/environment.hpp"
#include "base/text.hpp"
#include "base/waiting.hpp"
#include "system/machine.hpp"
#include "system/nvml.hpp"
#include "system/sensors.hpp"
#include "system/started_drivers.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::chrono::milliseconds kTick(1000);
constexpr std::uint64_t kTicksBetweenMemoryChecks = 30;

bool names_unknown_path(const StepRow& row, const PathList& paths) {
  const auto is_unknown = [&](const std::vector<Share>& shares) {
    return !shares.empty() && shares.back().path >= paths.size();
  };
  return is_unknown(row.split) || is_unknown(row.device) || is_unknown(row.gaps) ||
         is_unknown(row.pause.split);
}

// What stays the same while a finding develops. A group of spikes is told again if it comes to
// matter.
std::string identity_of(const Finding& finding) {
  std::string identity = finding.kind + " " + std::to_string(finding.onset_step.value_or(0));
  if (finding.kind == "spike") return identity.append(to_string(finding.severity));
  return finding.onset_step ? identity : identity + finding.cause;
}

class AllSensors {
 public:
  SensorReading read(const SharedState& shared, const std::optional<std::string>& gpu_uuid) {
    if (gpu_uuid && gpu_uuid != opened_) gpu_ = GpuSensors::open(*(opened_ = gpu_uuid));
    SensorReading reading;
    reading.now_ns = shared.now_ns();
    host_.read(shared.stepping_thread.load(), reading);
    if (gpu_) gpu_->read(reading);
    return reading;
  }

 private:
  HostSensors host_;
  std::optional<std::string> opened_;
  std::optional<GpuSensors> gpu_;
};

}  // namespace

void Watch::step_closed() {
  {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const std::shared_ptr<Collector> collector = collector_.lock();
    if (!lock.owns_lock() || !collector) return;
    take_steps(*collector, false);
    if (wanted_trace_) save_wanted_trace(*collector, false);
    if (!has_thread_.load(std::memory_order_relaxed)) start_thread_if_wanted(*collector->shared());
    // Only an application's thread has its context, and a job may start its GPU late.
    if (!gpu_uuid_ && has_thread_.load() && std::has_single_bit(next_index_ + 1))
      gpu_uuid_ = cuda_uuid_in_use();
  }
  if (!has_news_.load(std::memory_order_relaxed)) return;
  has_thread_.load() ? woken_.notify_one() : announce();
}

void Watch::loop_began() {
  if (has_thread_.load(std::memory_order_relaxed)) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const std::shared_ptr<Collector> collector = collector_.lock();
  if (lock.owns_lock() && collector && !has_thread_.load())
    start_thread_if_wanted(*collector->shared());
}

void Watch::take_steps(Collector& collector, bool all) {
  SharedState& shared = *collector.shared();
  const std::uint64_t before = next_index_;
  shared.steps.try_visit(next_index_, all, [&](const ClosedStep& step) {
    const StepRow& row = step.row;
    next_index_ = row.index + 1;
    if (names_unknown_path(row, paths_)) shared.catalog.update(paths_);
    flight_.add_step(step);
    if (const auto alarm = monitor_.add_step(row, monitor_.facts_of(row, paths_), paths_))
      note_alarm(*alarm);
  });
  if (next_index_ != before && monitor_.last_was_normal() &&
      shared.is_saved.load(std::memory_order_relaxed))
    flight_.offer_normal(collector);
}

void Watch::note_alarm(const Alarm& alarm) {
  if (alarm.is_news) has_news_.store(true);
  if (!wanted_trace_ || std::string_view(wanted_trace_->kind) == "spike") wanted_trace_ = alarm;
}

void Watch::save_wanted_trace(Collector& collector, bool wait) {
  SharedState& shared = *collector.shared();
  const Alarm alarm = wanted_trace_.value_or(Alarm());
  RateLimiter& limiter = std::string_view(alarm.kind) == "spike" ? spike_traces_ : other_traces_;
  if (shared.is_saved.load() && limiter.has_room(shared.now_ns())) {
    std::optional<RawTrace> trace = flight_.trace(collector, alarm.kind, alarm.step, wait);
    if (!trace) return;  // until the next step
    limiter.take(shared.now_ns());
    shared.observed.post({.readings = {}, .traces = {std::move(*trace)}});
    monitor_.add_trace(alarm.step);
  }
  wanted_trace_.reset();
}

bool Watch::save_trace(std::string reason) {
  const std::shared_ptr<Collector> collector = collector_.lock();
  SharedState& shared = *collector->shared();
  const std::scoped_lock lock(mutex_);
  if (!shared.is_saved.load() || !asked_traces_.take(shared.now_ns())) return false;
  take_steps(*collector, true);
  if (auto trace = flight_.trace(*collector, std::move(reason), std::nullopt, true))
    shared.observed.post({.readings = {}, .traces = {std::move(*trace)}});
  return true;
}

void Watch::check_open_step() {
  const std::shared_ptr<Collector> collector = collector_.lock();
  if (!collector) return;
  SharedState& shared = *collector->shared();
  {
    const std::scoped_lock lock(mutex_);
    constexpr std::uint64_t kDeviceHasHadTimeNs = 1'000'000'000;
    const std::optional<OpenStep> step = shared.open_step();
    if (!step) return;
    take_steps(*collector, step->age_ns > kDeviceHasHadTimeNs);
    const Status status{.now_ns = shared.now_ns(), .open = collector->open_spans(), .step = step};
    shared.catalog.update(paths_);
    if (const auto alarm = monitor_.add_status(status, paths_)) note_alarm(*alarm);
    if (wanted_trace_) save_wanted_trace(*collector, true);
  }
  if (has_news_.load()) announce();
}

void Watch::start_thread_if_wanted(const SharedState& shared) {
  const bool wanted = shared.is_saved.load(std::memory_order_relaxed) ||
                      has_listener_.load(std::memory_order_relaxed);
  if (!wanted || shared.clock.is_manual() || stopped_.load()) return;
  has_thread_.store(true);  // a thread that cannot be made is not tried again at every step
  start_background_thread("stepwatch-watch", [self = shared_from_this()] { self->run(); });
}

void Watch::run() noexcept {
  std::optional<AllSensors> sensors;
  for (std::uint64_t tick = 1; !stopped_.load(); ++tick) {
    if (const std::shared_ptr<Collector> collector = collector_.lock()) {
      SharedState& shared = *collector->shared();
      shared.guarded([&] {
        std::unique_lock lock(mutex_);
        const std::optional<std::string> gpu_uuid = gpu_uuid_;
        lock.unlock();
        const SensorReading reading =
            (sensors ? *sensors : sensors.emplace()).read(shared, gpu_uuid);
        if (shared.is_saved.load()) shared.observed.post({.readings = {reading}, .traces = {}});
        lock.lock();
        monitor_.add_reading(reading);
        lock.unlock();
        if (tick % kTicksBetweenMemoryChecks == 0) {
          has_news_.store(true);
          collector->collect_now();
        }
        check_open_step();
      });
    }
    std::unique_lock lock(mutex_);
    // The first readings come sooner, so that a short job has some from before a slowdown.
    woken_.wait_for(lock, tick < 8 ? kTick / 4 : kTick,
                    [this] { return stopped_.load() || has_news_.load(); });
  }
}

DiagnosedProcess Watch::process() const {
  Process process;
  find_rank(process);
  const bool among_ranks = process.rank && process.world_size != 1;
  return {.monitor = &monitor_,
          .incidents = monitor_.incidents(paths_),
          .paths = &paths_,
          .rank = process.rank,
          .first_step = 0,
          .name = among_ranks ? "rank " + std::to_string(process.rank.value_or(0)) : "",
          .is_live = true};
}

void Watch::announce() {
  std::vector<std::pair<Finding, bool>> news;  // and whether it is logged
  std::shared_ptr<const FindingListener> listener;
  const std::shared_ptr<Collector> collector = collector_.lock();
  {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock.owns_lock() || !collector || !has_news_.exchange(false)) return;
    const DiagnosedProcess own = process();
    std::set<std::string> current;
    for (Finding& finding : incident_findings({&own, 1}, {})) {
      current.insert(identity_of(finding));
      if (!announced_.insert(identity_of(finding)).second) continue;
      const bool logged =
          finding.severity != Severity::info && log_lines_.take(collector->shared()->now_ns());
      news.emplace_back(std::move(finding), logged);
    }
    constexpr std::size_t kMostRemembered = 1024;
    if (announced_.size() > kMostRemembered) announced_ = std::move(current);
    listener = listener_;
    if (listener && !news.empty()) announcing_.store(thread_identity());
  }
  for (const auto& [finding, logged] : news) {
    if (logged) warn(finding.message);
  }
  for (const auto& [finding, logged] : news) {
    try {
      if (listener && !stopped_.load()) (*listener)(finding);
    } catch (const std::exception& error) {
      warn(std::string("the listener for findings failed: ") + printable(error.what()));
    } catch (...) {
      warn("the listener for findings failed");
    }
  }
  std::uintptr_t own = thread_identity();
  announcing_.compare_exchange_strong(own, 0);
}

void Watch::wait_for_listener() const {
  if (announcing_.load() == 0 || announcing_.load() == thread_identity()) return;
  run_wait([this] {
    for (int left = 5000; left > 0 && announcing_.load() != 0; --left)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

Incidents Watch::incidents(bool last) {
  const std::shared_ptr<Collector> collector = collector_.lock();
  const std::scoped_lock lock(mutex_);
  if (!last || !collector) return monitor_.incidents(paths_);
  take_steps(*collector, true);
  monitor_.finish(paths_);
  return monitor_.incidents(paths_);
}

std::vector<Finding> Watch::diagnose(const Snapshot& snapshot) {
  check_open_step();
  const std::scoped_lock lock(mutex_);
  if (const std::shared_ptr<Collector> collector = collector_.lock()) take_steps(*collector, true);
  const DiagnosedProcess own = process();
  return detail::diagnose({&own, 1}, snapshot, {});
}

void Watch::set_listener(std::shared_ptr<const FindingListener> listener) {
  const std::scoped_lock lock(mutex_);
  has_listener_.store(listener != nullptr);
  listener_.swap(listener);
}

void Watch::start_over() {
  const std::shared_ptr<Collector> collector = collector_.lock();
  const std::scoped_lock lock(mutex_);
  take_steps(*collector, true);
  monitor_ = {};
  flight_ = {};
  wanted_trace_.reset();
}

void Watch::stop() noexcept {
  stopped_.store(true);
  woken_.notify_one();
}

}  // namespace stepwatch::detail
