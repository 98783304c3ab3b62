#include "record/collect/own_cost.hpp"

#include <algorithm>
#include <atomic>
#include <limits>

#include "base/clock.hpp"

namespace stepwatch::detail {
namespace {

// Not guarded statics: a fork could catch their lock held.
std::atomic<double> python_cost_ns{0};
std::atomic<double> clock_read_ns{0};

double measure_clock_read_ns() {
  double fastest = std::numeric_limits<double>::infinity();
  for (int round = 0; round < 8; ++round) fastest = std::min(fastest, time_clock_reads_ns(64));
  return fastest;
}

}  // namespace

double section_cost_ns(bool from_python) {
  // The benchmarks hold a section to one and a half times its two readings.
  constexpr double kReadsASection = 3;
  if (clock_read_ns.load() == 0) clock_read_ns.store(measure_clock_read_ns());
  return (kReadsASection * clock_read_ns.load()) + (from_python ? python_cost_ns.load() : 0);
}

void set_python_cost(Seconds cost) noexcept { python_cost_ns.store(cost.count() * 1e9); }

}  // namespace stepwatch::detail
