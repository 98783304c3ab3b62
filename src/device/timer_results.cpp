#include "device/timer_results.hpp"

#include <initializer_list>
#include <new>
#include <string>
#include <utility>

#include "base/environment.hpp"
#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

void count_and_warn_once(std::atomic<std::uint64_t>& count,
                         std::initializer_list<std::string_view> parts) noexcept {
  if (count.fetch_add(1) != 0) return;
  try {
    std::string message;
    for (const std::string_view part : parts) message += part;
    warn(printable(message) + ". Further cases are counted, but not printed.");
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace

TimerResults::TimerResults(const TimerResults* inherited)
    : TimerResults(inherited->measures_, inherited->options_) {
  for (const Link* link = inherited->reporters_.load(); link != nullptr; link = link->next.load()) {
    add_reporter(link->reporter);
  }
}

TimerResults::~TimerResults() {
  for (Link* link = reporters_.load(); link != nullptr;)
    delete std::exchange(link, link->next.load());
}

void TimerResults::add_reporter(IntervalTimer::Reporter reporter) {
  auto* added = new Link{.reporter = std::move(reporter)};
  std::atomic<Link*>* end = &reporters_;
  for (Link* taken = nullptr; !end->compare_exchange_strong(taken, added); taken = nullptr)
    end = &taken->next;
}

void TimerResults::report(const FinishedInterval& interval) noexcept {
  delivered_.fetch_add(1);
  for (const Link* link = reporters_.load(); link != nullptr && !is_closed();
       link = link->next.load()) {
    try {
      link->reporter(interval);
    } catch (const std::exception& error) {
      count_reporter_error(error.what());
    } catch (...) {
      count_reporter_error("an unknown exception");
    }
  }
}

void TimerResults::count_reporter_error(const char* cause) noexcept {
  count_and_warn_once(reporter_errors_, {"a timer's reporter failed: ", cause});
}

void TimerResults::count_dropped(std::string_view stream) noexcept {
  count_and_warn_once(dropped_,
                      {"dropped an interval on ", stream, ": too many are waiting for the device"});
}

void TimerResults::count_failed(std::string_view stream, const char* cause) noexcept {
  count_and_warn_once(failed_, {"lost an interval on ", stream, ": ", cause});
}

TimerCounts TimerResults::counts() const noexcept {
  const std::uint64_t delivered = delivered_.load();
  return {.delivered = delivered,
          .pending = queued_.load() - delivered,
          .dropped = dropped_.load(),
          .skipped = skipped_.load(),
          .failed = failed_.load(),
          .reporter_errors = reporter_errors_.load()};
}

}  // namespace stepwatch::detail
