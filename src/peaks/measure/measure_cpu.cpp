// Measures the fp32 rate and the memory bandwidth of the cores that the process may use.
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <stepwatch/error.hpp>
#include <system_error>
#include <thread>
#include <utility>

#include "base/environment.hpp"
#include "peaks/local_device.hpp"
#include "peaks/measure/measure_kernels.hpp"
#include "peaks/measure/measure_rounds.hpp"
#include "peaks/peak_lookup.hpp"
#include "system/host.hpp"

namespace stepwatch {
namespace detail {
namespace {

// One thread for each core that the process may use.
class MeasuringThreads {
 public:
  explicit MeasuringThreads(LocalCpu cpu)
      : cpu_(std::move(cpu)),
        size_(cpu_.quota ? static_cast<std::size_t>(std::ceil(*cpu_.quota)) : cpu_.cores.size()) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const std::vector<int>& cores() const { return cpu_.cores; }

  template <class Job>
  void run(const Job& job) const {
    std::vector<std::jthread> threads;
    threads.reserve(size_);
    try {
      for (std::size_t member = 0; member < size_; ++member) {
        threads.emplace_back([this, &job, member] {
          place(member);
          job(member);
        });
      }
    } catch (const std::system_error& error) {
      throw Error(std::string("cannot start a thread to measure the CPU: ") + error.what());
    }
  }

  // `piece(member, number)` does a little work, and says how much.
  template <class Piece>
  [[nodiscard]] BestRound best_round(Seconds round, Seconds time, const Piece& piece) const {
    const auto count = std::max<std::size_t>(3, static_cast<std::size_t>(time / round));
    std::vector<RoundLog> logs(size_, RoundLog(round, count));
    const auto start = std::chrono::steady_clock::now();
    run([&](std::size_t member) {
      RoundLog& log = logs[member];
      Seconds before = std::chrono::steady_clock::now() - start;
      // A thread that starts after the last round has nothing to add.
      for (std::size_t number = 0; before < log.end(); ++number) {
        const double work = piece(member, number);
        const Seconds after = std::chrono::steady_clock::now() - start;
        log.credit(work, before, after);
        before = after;
      }
    });
    BestRound best = RoundLog::best_of(logs);
    // A quota lets a short round run at full speed, and takes the time back afterwards.
    if (cpu_.quota) best.rate *= *cpu_.quota / static_cast<double>(size_);
    return best;
  }

 private:
  // Under a quota the cores are shared with other jobs, and the scheduler knows which are free.
  void place(std::size_t member) const {
    std::array<cpu_set_t, 8> mask{};
    for (std::size_t at = 0; at < cpu_.cores.size(); ++at) {
      if (cpu_.quota || at == member) CPU_SET_S(cpu_.cores[at], sizeof mask, mask.data());
    }
    sched_setaffinity(0, sizeof mask, mask.data());
  }

  LocalCpu cpu_;
  std::size_t size_;
};

BestRound measure_fma_rate(const MeasuringThreads& team, Seconds time) {
  const auto run = [&](const CpuKernel& kernel, Seconds share) {
    return team.best_round(Seconds(0.004), share, [&](std::size_t, std::size_t) {
      constexpr std::uint64_t kPasses = 1 << 15;  // about 100 us, beside which the clock is free
      return 2 * kernel.multiply_add(kPasses);
    });
  };
  std::vector<CpuKernel> kernels = supported_cpu_kernels();
  // With one AVX-512 unit and the lower clock that it brings, AVX2 can be the faster.
  BestRound best;
  if (kernels.size() > 2) {
    best = run(kernels[1], time / 5);
    time -= time / 5;
  }
  return std::max(best, run(kernels[0], time),
                  [](const BestRound& a, const BestRound& b) { return a.rate < b.rate; });
}

struct UnmapWords {
  std::size_t bytes;
  void operator()(std::uint64_t* words) const { ::munmap(words, bytes); }
};

// Absent when there is too little memory to get well beyond the caches.
std::optional<double> measure_read_rate(const MeasuringThreads& team, Seconds time) {
  constexpr std::size_t kPieceBytes = 1 << 20;
  constexpr std::size_t kPieceWords = kPieceBytes / sizeof(std::uint64_t);
  const double caches = std::max(layout_of(team.cores()).cache_bytes, 32.0 * (1 << 20));
  const double affordable = std::min(8 * caches, free_memory().value_or(16 * caches) / 2);
  if (affordable < 4 * caches) return std::nullopt;
  const std::size_t pieces = (static_cast<std::size_t>(affordable) / team.size() / kPieceBytes) + 1;
  const std::size_t bytes = team.size() * pieces * kPieceBytes;
  void* mapped = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return std::nullopt;
  const std::unique_ptr<std::uint64_t, UnmapWords> words(static_cast<std::uint64_t*>(mapped),
                                                         UnmapWords{bytes});
  ::madvise(mapped, bytes, MADV_HUGEPAGE);
  const auto piece_of = [&](std::size_t member, std::size_t number) {
    return words.get() + (((member * pieces) + (number % pieces)) * kPieceWords);
  };
  // The first write puts a page on its thread's NUMA node. Pages that differ cannot be merged.
  team.run([&](std::size_t member) {
    std::iota(piece_of(member, 0), piece_of(member, 0) + (pieces * kPieceWords),
              std::uint64_t{member} << 40U);
  });
  const CpuKernel kernel = supported_cpu_kernels().front();
  // A round is long, so that it cannot fall within a part of the buffer that a cache has kept.
  const BestRound best =
      team.best_round(Seconds(0.05), time, [&](std::size_t member, std::size_t number) {
        [[maybe_unused]] const volatile std::uint64_t sum =
            kernel.read({piece_of(member, number), kPieceWords});
        return static_cast<double>(kPieceBytes);
      });
  return best.rate > 0 ? std::optional(best.rate) : std::nullopt;
}

}  // namespace
}  // namespace detail

Peak measure_peak(const MeasureOptions& options) {
  using namespace detail;
  const bool sensible = options.budget > Seconds(0) && options.budget <= Seconds(600);
  if (!sensible) throw std::invalid_argument("budget must be above 0 and at most 600 seconds");
  const MeasuringThreads team(LocalCpu::find());
  const BestRound fma = measure_fma_rate(team, options.budget * 0.7);
  if (fma.rate <= 0) throw Error("the CPU is too busy to measure: no thread ran within the budget");
  if (fma.stalled > 0.1) {
    warn(
        "other work kept the CPU busy, so its measured peak is too low. Run `stepwatch doctor "
        "--measure` when it is idle.");
  }
  const std::optional<double> bandwidth = measure_read_rate(team, options.budget * 0.25);
  Peak peak = accept_measurement("cpu", "fp32", fma.rate, bandwidth, options.remember);
  if (!bandwidth) {
    peak.hint = std::string(
                    "Too little memory is free to measure bandwidth beyond the caches. "
                    "Call sw.configure(peak_bandwidth=...) or set ") +
                kPeakBandwidthVariable + ".";
  }
  return peak;
}

}  // namespace stepwatch
