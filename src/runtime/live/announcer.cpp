#include "runtime/live/announcer.hpp"

#include <chrono>
#include <thread>
#include <utility>

#include "base/background_thread.hpp"
#include "base/environment.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "base/waiting.hpp"
#include "data/finding_catalogue.hpp"

namespace stepwatch::detail {
namespace {

// Of the findings that were announced, and of those that wait for a listener.
constexpr std::size_t kMostRemembered = 1024;

// What stays the same while a finding develops. A group of spikes is told again if it comes to
// matter.
std::string identity_of(const Finding& finding, const std::set<std::string>& announced) {
  const std::uint64_t onset = finding.onset_step.value_or(0);
  const auto from = [&](std::uint64_t step) { return finding.kind + " " + std::to_string(step); };
  if (is_kind_of(kFindings.sudden_slowdown, finding)) {
    // What was told as a creep may turn out to be a jump in the input, a few steps later.
    constexpr std::uint64_t kMostCorrection = 8;
    for (auto step = minus_or_zero(onset, kMostCorrection); step < onset; ++step) {
      if (announced.contains(from(step))) return from(step);
    }
  }
  std::string identity = from(onset);
  if (finding.kind == FindingCatalogue::kSpike.name)
    return identity.append(to_string(finding.severity));
  return finding.onset_step ? identity : identity + finding.cause;
}

}  // namespace

void Announcer::set_listener(std::shared_ptr<const FindingListener> listener) {
  const std::scoped_lock lock(mutex_);
  has_listener_.store(listener != nullptr);
  listener_.swap(listener);
}

void Announcer::announce(std::vector<Diagnosis> current, const Clock& clock) {
  std::vector<std::string> lines;
  std::unique_lock lock(mutex_);
  std::set<std::string> identities;
  for (Diagnosis& each : current) {
    Finding& finding = each.finding;
    const std::string& identity = *identities.insert(identity_of(finding, announced_)).first;
    if (finding.severity != Severity::info && each.is_worth_interrupting &&
        printed_.insert(identity).second && log_lines_.take(clock.since_origin_ns(clock.now())))
      lines.push_back(with_advice(finding));
    if (announced_.insert(identity).second && listener_ && waiting_.size() < kMostRemembered)
      waiting_.push_back(std::move(finding));
  }
  if (announced_.size() > kMostRemembered) {
    std::erase_if(printed_, [&](const std::string& one) { return !identities.contains(one); });
    announced_ = std::move(identities);
  }
  lock.unlock();
  for (const std::string& line : lines) warn(line);

  lock.lock();
  if (waiting_.empty() || is_being_emptied_) return;
  if (!clock.is_manual()) {
    start_background_thread("stepwatch-tell",
                            [self = shared_from_this()] { self->call_listener_with_waiting(); });
  }
  is_being_emptied_ = true;
  lock.unlock();
  if (clock.is_manual()) call_listener_with_waiting();
}

void Announcer::call_listener_with_waiting() noexcept {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty() && listener_ && !stopped_.load()) {
    const Finding finding = std::move(waiting_.front());
    waiting_.pop_front();
    std::shared_ptr<const FindingListener> listener = listener_;
    listening_thread_.store(thread_identity());
    lock.unlock();
    try {
      (*listener)(finding);
    } catch (const std::exception& error) {
      warn(std::string("the listener for findings failed: ") + printable(error.what()));
    } catch (...) {
      warn("the listener for findings failed");
    }
    listening_thread_.store(0);
    listener.reset();  // without the lock, since it may run Python
    lock.lock();
  }
  waiting_.clear();
  is_being_emptied_ = false;
}

void Announcer::wait_for_listener() const {
  if (listening_thread_.load() == 0 || listening_thread_.load() == thread_identity()) return;
  run_wait([this] {
    for (int left = 5000; left > 0 && listening_thread_.load() != 0; --left)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace stepwatch::detail
