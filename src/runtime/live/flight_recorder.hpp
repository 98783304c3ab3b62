// Copies steps out of the threads' rings of recent calls, before they are overwritten.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "record/collect/collector.hpp"

namespace stepwatch::detail {

class FlightRecorder {
 public:
  void add_step(const ClosedStep& step);
  // The last step added was a normal one. Now and then it is kept, to compare slow ones with.
  void offer_normal(Collector& collector);

  // The steps round `step`, the latest ones, the open one, and the normal one. Unless it may
  // `wait`, nothing while a reader is at work.
  [[nodiscard]] std::optional<RawTrace> trace(Collector& collector, std::string reason,
                                              std::optional<std::uint64_t> step, bool wait) const;

 private:
  struct Window {
    TracedStep step;
    std::uint64_t token = 0;
  };

  std::deque<Window> windows_;
  std::optional<RawTrace> normal_;
  std::uint64_t steps_ = 0;
  std::uint64_t normal_at_steps_ = 0;
};

// All that the rings hold from `since_ns` on, as the last trace of a file.
RawTrace trace_of_the_end(Collector& collector, std::uint64_t since_ns);

}  // namespace stepwatch::detail
