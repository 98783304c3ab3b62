// Decides which of the flight recorder's traces go into the run file, and how often.
#pragma once

#include <optional>
#include <string>

#include "base/rate_limiter.hpp"
#include "diagnosis/detectors.hpp"
#include "runtime/live/flight_recorder.hpp"

namespace stepwatch::detail {

class TraceSaver {
 public:
  FlightRecorder& flight_recorder() noexcept { return flight_; }
  // One alarm waits at a time, and a spike gives way to any other.
  void want(const Alarm& alarm);
  // Gives the alarm's step if it saved a trace. Unless it may `wait` for a reader that is at work,
  // the trace stays wanted.
  std::optional<std::uint64_t> save_wanted(Collector& collector, bool wait);
  // At the program's request. False when nothing is being saved, or it asks too often.
  bool save_now(Collector& collector, std::string reason);
  void start_over();

 private:
  static constexpr std::uint64_t kMinuteNs = 60'000'000'000;

  FlightRecorder flight_;
  std::optional<Alarm> wanted_;
  RateLimiter of_spikes_{4, 5 * kMinuteNs};
  RateLimiter of_other_alarms_{4, kMinuteNs};
  RateLimiter on_request_{8, kMinuteNs / 6};
};

}  // namespace stepwatch::detail
