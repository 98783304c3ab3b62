// The code that accounts for some of a loop's time. Where the loop waits, that is the code which it
// waits for: in its loader's workers, or in the thread that has the GIL.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/stacks/hotspots.hpp"
#include "diagnosis/diagnosed_process.hpp"
#include "diagnosis/explain/core_use.hpp"

namespace stepwatch::detail {

enum class RunBy : std::uint8_t {
  loop,
  gil_holder,
  workers,
  // Another thread, while the loop waits in a queue or a lock. That may or may not be for it, so
  // this time counts for the loop's own line too.
  other_thread,
};
inline constexpr std::size_t kRunByCount = 4;

struct CodeCause {
  RunBy run_by = RunBy::loop;
  Hotspot hotspot;     // its times are shares of the time in question
  std::string thread;  // the name of the other thread, if it has one
};

// While the loop waits for its loader.
struct WorkerUse {
  double count = 0;
  double busy = 0;       // of those
  double computing = 0;  // of the busy ones; the others wait, as for storage
};

struct BlamedCode {
  std::vector<CodeCause> causes;  // the largest first; none where the samples show none
  bool is_rise = false;           // the time in question is what was added to the usual
  bool is_rough = false;          // from so few samples that a share may be 5 points off
  bool is_wait_for_gil = false;   // all of the time in question
  std::optional<WorkerUse> workers;
  std::optional<CoreUse> cores;
  // Of the loop's own time in question, the share for which it was blocked.
  double blocked = 0;
};

using MomentFilter = std::function<bool(const StackSample& sample)>;

// Some moments of the loops of any number of processes.
class TimeByLine {
 public:
  // Each moment counts `factor` times. With a negative one, they are the usual, and are taken off.
  void add(const DiagnosedProcess& process, const MomentFilter& counts, double factor = 1);

  // The lines with a large part of the time, or of the rise.
  [[nodiscard]] BlamedCode blame() const;
  // Without those that only grew as everything did, as on a slower core. With `or_nearly_all`, a
  // line that has nearly all of the time is kept, since there is no rest to hold it against.
  [[nodiscard]] BlamedCode blame_beyond_the_rest(bool or_nearly_all = false) const;

 private:
  struct Side {
    std::array<StackTimes, kRunByCount> times;
    double seconds = 0;
    double squares = 0;  // of the samples' weights

    // The number of equal samples that would say as much.
    [[nodiscard]] double samples() const { return squares > 0 ? seconds * seconds / squares : 0; }
  };
  class Adder;

  [[nodiscard]] std::vector<CodeCause> causes(bool beyond_the_rest, bool or_nearly_all) const;
  [[nodiscard]] std::string thread_at(const CodeLine& code) const;
  [[nodiscard]] BlamedCode with(std::vector<CodeCause> causes) const;

  StackTable table_;
  Side slow_;
  Side usual_;
  double blocked_seconds_ = 0;
  double loader_seconds_ = 0;
  WorkerUse worker_seconds_;
  std::map<StackId, std::string> thread_names_;  // of the last other thread that had each stack
};

// The stepping thread's time in those moments.
double seconds_in(const DiagnosedProcess& process, const MomentFilter& counts);

// Whether the stepping thread is in a section or a gap, or with an empty path, outside any section.
// A stage inside it, such as a collective or garbage collection, is no part of it.
MomentFilter in_place(const DiagnosedProcess& process, const Path& place);

}  // namespace stepwatch::detail
