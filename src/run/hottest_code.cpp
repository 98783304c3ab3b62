#include "run/hottest_code.hpp"

#include <algorithm>
#include <functional>
#include <map>

#include "data/stacks/hotspots.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kMostListedLines = 100;

class CodeTimes {
 public:
  // In a run with no steps after its warm-up, `all_of_it`.
  void add(const ProcessReader& reader, bool all_of_it) {
    const StackSamples& stacks = reader.detectors().stacks();
    const PathList& paths = reader.file().paths;
    std::map<Path, StackTimes> by_section;
    for (const StackSample& sample : stacks.samples) {
      const ThreadStack* thread = sample.stepping();
      if (thread == nullptr || !(all_of_it || reader.detectors().is_in_loop(sample))) continue;
      const bool is_gap = paths.at(thread->section).kind == PathKind::gap;
      by_section[is_gap ? Path() : names_of(paths, thread->section)][thread->stack] +=
          sample.seconds();
      total_ += sample.seconds();
    }
    for (const auto& [section, times] : by_section) {
      for (const Hotspot& hotspot : hotspots_of(stacks.table, times))
        seconds_[{section, hotspot.at.code}] += hotspot.at.seconds;
    }
  }

  [[nodiscard]] bool empty() const { return seconds_.empty(); }

  [[nodiscard]] std::vector<SectionCode> hottest() const {
    std::vector<SectionCode> code;
    code.reserve(seconds_.size());
    for (const auto& [place, seconds] : seconds_)
      code.push_back({frame_of({.code = place.second, .seconds = seconds}, total_), place.first});
    std::ranges::stable_sort(code, std::greater(), &SectionCode::share);
    code.resize(std::min(code.size(), kMostListedLines));
    return code;
  }

 private:
  std::map<std::pair<Path, CodeLine>, double> seconds_;
  double total_ = 0;
};

}  // namespace

void list_code(Run& run, std::span<const ProcessReader* const> readers) {
  CodeTimes times;
  for (const ProcessReader* reader : readers) {
    times.add(*reader, false);
    if (run.why_no_stacks.empty()) run.why_no_stacks = reader->detectors().stacks().off_reason;
  }
  if (times.empty()) {
    for (const ProcessReader* reader : readers) times.add(*reader, true);
  }
  run.code = times.hottest();
}

}  // namespace stepwatch::detail
