#include <stepwatch/format.hpp>
#include <stepwatch/recorder.hpp>

#include "base/environment.hpp"
#include "data/require.hpp"
#include "runtime/session.hpp"

namespace stepwatch::detail {

RecorderBase::RecorderBase(const RecorderOptions& options) : RecorderBase(options, false) {}

RecorderBase::RecorderBase(const RecorderOptions& options, bool process_wide)
    : session_(std::make_unique<Session>(options, process_wide)) {}

RecorderBase::~RecorderBase() = default;

void RecorderBase::configure(const Settings& changes) { session_->configure(changes); }

Snapshot RecorderBase::snapshot() { return session_->snapshot(false); }

void RecorderBase::reset() { session_->polled_collector().reset(); }

Snapshot RecorderBase::snapshot_and_reset() { return session_->snapshot(true); }

std::string RecorderBase::report_and_reset(std::string_view title) {
  return format_table(snapshot_and_reset(), title);
}

StepSeries RecorderBase::recent_steps() { return session_->polled_collector().recent_steps(); }

std::vector<Finding> RecorderBase::diagnose() {
  return session_->watchdog().diagnose(session_->collector(), snapshot());
}

void RecorderBase::on_finding(FindingListener listener) {
  session_->on_finding(std::move(listener));
}

bool RecorderBase::save_trace(std::string_view reason) {
  require_name("the reason", std::string(reason));
  session_->poll_devices();
  return session_->watchdog().diagnosis().save_trace(session_->collector(), std::string(reason));
}

std::string RecorderBase::start(const std::string& directory, const CaptureOptions& options) {
  return session_->start(directory, options);
}

bool RecorderBase::stop() noexcept {
  session_->poll_devices();
  return session_->stop();
}

bool RecorderBase::flush() noexcept {
  session_->poll_devices();
  return session_->flush();
}

void RecorderBase::wait_for_devices() noexcept {
  session_->collector().shared()->deliver_device_time(true);
}

bool RecorderBase::mirror_to_nvtx(bool mirrored) { return session_->mirror_to_nvtx(mirrored); }

bool RecorderBase::enabled() const noexcept { return session_->enabled(); }

void RecorderBase::set_enabled(bool enabled) noexcept { session_->set_enabled(enabled); }

ThreadState* RecorderBase::this_thread() noexcept { return session_->this_thread(); }

RecorderBase& process_recorder() {
  // Never destroyed: other threads may record while the process exits.
  static auto* const recorder = new RecorderBase({}, true);
  return *recorder;
}

inline namespace layout1 {

constinit std::atomic<bool> process_enabled{true};

ThreadState* join_process_recorder() noexcept {
  try {
    return process_thread = RecorderAccess::thread(&process_recorder());
  } catch (const std::exception& error) {
    process_enabled.store(false);
    warn(error.what());
    return nullptr;
  }
}

}  // namespace layout1

namespace {

// At load, so that no fork can interrupt it, children share the run's id, and the last flush
// follows the destructors of the host's own static objects.
bool make_process_recorder() noexcept {
  try {
    return process_recorder().enabled();
  } catch (const std::exception&) {
    return false;  // the first use tries again, and reports it
  }
}

[[maybe_unused]] const bool made_at_load = make_process_recorder();

}  // namespace

}  // namespace stepwatch::detail
