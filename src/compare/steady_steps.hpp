// A run's steps after its warm-up, as one series of bounded length. Ranks wait for each other, so
// the same step of all of them is one observation.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stepwatch/run.hpp>
#include <utility>
#include <vector>

#include "compare/correlated_mean.hpp"
#include "diagnosis/explain/attribution.hpp"

namespace stepwatch::detail {

class SteadySteps {
 public:
  // The time of the sections in `aside` is taken out of the step and of the sections round them.
  // Without `warmup`, each process's own counts.
  // Where the warm-up would be the whole run, it is kept, and no estimate has a variance.
  SteadySteps(const Run& run, std::optional<std::uint64_t> warmup, std::set<Path> aside);

  // From now on a step's tokens are its prefill and decode tokens.
  void count_prefill_and_decode_tokens();

  [[nodiscard]] std::uint64_t steps() const { return steps_from(first_step_); }
  [[nodiscard]] std::uint64_t warmup_steps() const { return all_steps_ - steps(); }
  // The part of the warm-up that was found, and not set.
  [[nodiscard]] std::uint64_t settling_steps() const { return steps_from(0) - steps(); }
  [[nodiscard]] bool is_all_warmup() const { return is_all_warmup_; }
  [[nodiscard]] const std::set<Path>& aside() const { return aside_paths_; }

  [[nodiscard]] std::optional<MeanEstimate> per_step() const { return mean_of(&Block::seconds); }
  [[nodiscard]] std::optional<MeanEstimate> unattributed() const {
    return mean_of(&Block::unattributed);
  }
  [[nodiscard]] std::optional<MeanEstimate> overlap() const { return mean_of(&Block::overlap); }
  // The job's time for one token or one sample.
  [[nodiscard]] std::optional<MeanEstimate> per(std::optional<double> Work::* unit) const;
  // Those that ran in these steps.
  [[nodiscard]] std::map<Path, MeanEstimate> split() const { return sections(&Block::split); }
  [[nodiscard]] std::map<Path, MeanEstimate> host_sections() const {
    return sections(&Block::host);
  }
  [[nodiscard]] std::map<Path, MeanEstimate> device_sections() const {
    return sections(&Block::device);
  }
  // Without what is aside.
  [[nodiscard]] MeanStep mean_step() const;

  // The seconds of each block of steps, with its work in `unit`, or with its steps for null.
  [[nodiscard]] std::vector<Measured> block_times(std::optional<double> Work::* unit) const;
  // The place among those of a moment in a process's step. Absent if its time does not count.
  [[nodiscard]] std::optional<std::size_t> block_of(const Process& process, std::uint64_t index,
                                                    Path section) const;

 private:
  using PathSeconds = std::map<PathId, double>;

  // Sums over some consecutive steps of every rank.
  struct Block {
    double steps = 0;
    double seconds = 0;
    double unattributed = 0;
    double overlap = 0;
    Work work;
    PathSeconds split;
    PathSeconds host;
    PathSeconds device;
    double ranks = 0;
    double left_out = 0;       // aside, or between steps
    double most_left_out = 0;  // of one rank
  };

  // Which of a process's steps count, by their rows' indices.
  struct KeptSteps {
    std::uint64_t zero = 0;  // the index of its `first_step`
    std::uint64_t first = 0;
    std::uint64_t end = 0;
    std::set<std::uint64_t> excluded;
  };

  void read(const Run& run, std::optional<std::uint64_t> warmup);
  void read_process(const Process& process, std::optional<std::uint64_t> warmup);
  double add_row(const StepRow& row, const std::vector<PathId>& ids, Block& block) const;
  double add_shares(const Shares& shares, const std::vector<PathId>& ids, PathSeconds& sums) const;
  void add_aside_of_pause(const TimeSplit& pause, const std::vector<PathId>& ids,
                          PathSeconds& sums) const;
  [[nodiscard]] bool is_in_aside(PathId id) const;
  void number_paths(const PathList& own, std::vector<PathId>& ids);
  void leave_out_waits_for_aside();
  double shorten_waits(PathSeconds& sums, double by) const;
  void shorten_sections_round(PathId id, double by, PathSeconds& sums) const;
  void drop_settling_blocks();
  [[nodiscard]] Measured time_of(const Block& block, std::optional<double> Work::* unit) const;
  [[nodiscard]] std::uint64_t steps_from(std::uint64_t first) const;
  [[nodiscard]] std::map<Path, MeanEstimate> sections(PathSeconds Block::* member) const;
  [[nodiscard]] std::optional<MeanEstimate> mean_of(double Block::* member) const;
  [[nodiscard]] std::optional<MeanEstimate> estimate(
      const std::function<Measured(const Block&)>& measure) const;

  std::set<Path> aside_paths_;
  std::set<PathId> gaps_;
  PathList paths_ = PathList(1);  // of all processes, with their layers joined
  std::map<std::pair<PathId, std::string>, PathId> ids_;
  std::set<PathId> aside_;
  std::set<PathId> collectives_;

  std::uint64_t steps_to_a_block_ = 1;
  std::map<std::uint64_t, Block> blocks_;                     // by first step
  std::set<std::pair<std::uint64_t, std::uint64_t>> ranges_;  // each process's first and end
  std::map<std::string, KeptSteps> kept_;                     // by file
  std::vector<std::uint64_t> block_starts_;
  std::uint64_t all_steps_ = 0;
  std::uint64_t first_step_ = 0;
  double side_by_side_ = 1;
  bool is_all_warmup_ = false;
  bool is_on_timeline_ = false;
};

}  // namespace stepwatch::detail
