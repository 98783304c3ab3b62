// One process's stalls: steps that are open, or were, for far longer than usual.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/attribution.hpp"
#include "capture/payloads.hpp"

namespace stepwatch::detail {

struct Stall {
  std::uint64_t step = 0;
  std::uint64_t start_ns = 0;
  double seconds = 0;
  double usual_seconds = 0;
  bool ended = false;
  // Outside any section, the loop may simply be over. Then only a longer wait makes it certain.
  bool certain = false;
  bool frozen = false;  // stepwatch's own thread stood still too, and so the whole process
  Path section;         // of the stepping thread; empty when it was in none
  double section_seconds = 0;
  std::vector<OpenSpans> other_threads;  // the innermost of each
};

class StallWatch {
 public:
  [[nodiscard]] double limit(double usual_seconds) const;

  // True when it makes a stall certain for the first time.
  bool add_status(const Status& status, std::uint64_t open_step, double usual_seconds,
                  const PathList& paths);
  // A step that closed over the limit. True when it was not already certain.
  bool add_long_step(const StepRow& row, double seconds, double usual_seconds,
                     const Attribution& cause);
  // One that closed under it: what was taken for a stall was time left out of steps.
  void add_usual_step() {
    if (!stalls_.empty() && !stalls_.back().ended) stalls_.pop_back();
  }

  void add_reading(std::uint64_t now_ns);

  [[nodiscard]] std::vector<Stall> stalls() const;
  // Of those that have ended.
  [[nodiscard]] double lost_seconds() const { return lost_seconds_; }
  [[nodiscard]] std::uint64_t ended_count() const { return ended_count_; }

 private:
  struct Gap {
    std::uint64_t from_ns = 0;
    std::uint64_t ns = 0;
  };

  [[nodiscard]] bool was_frozen(const Stall& stall) const;
  Stall& open_stall(std::uint64_t step, double usual_seconds);

  std::optional<double> configured_limit_;
  std::vector<Stall> stalls_;
  double lost_seconds_ = 0;
  std::uint64_t ended_count_ = 0;
  std::optional<std::uint64_t> last_reading_ns_;
  std::uint64_t last_gap_ns_ = 0;
  std::vector<Gap> freezes_;  // the longest
};

}  // namespace stepwatch::detail
