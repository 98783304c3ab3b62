#include "ratios.hpp"

#include <algorithm>
#include <array>
#include <iomanip>
#include <iostream>
#include <map>
#include <numeric>
#include <utility>

namespace bench {
namespace {

constexpr int kRounds = 251;
constexpr double kRoundSeconds = 0.002;
constexpr double kScalingBar = 1.1;

class Rounds : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      // Google Benchmark divides one thread's time by the iterations of all.
      const auto threads = static_cast<int>(run.threads);
      rounds_ns_[{run.run_name.function_name, threads}].push_back(run.GetAdjustedRealTime() *
                                                                  threads);
    }
  }

  // Noise only ever adds time, and on a shared host it lasts for most rounds.
  [[nodiscard]] double best_ns(const std::string& name, int threads) const {
    return std::ranges::min(rounds_ns_.at({name, threads}));
  }

  // The best round hides work that is done only now and then.
  [[nodiscard]] double mean_ns(const std::string& name, int threads) const {
    const std::vector<double>& rounds = rounds_ns_.at({name, threads});
    return std::reduce(rounds.begin(), rounds.end()) / static_cast<double>(rounds.size());
  }

 private:
  std::map<std::pair<std::string, int>, std::vector<double>> rounds_ns_;
};

void print_row(const Case& row, const Case& floor, const Rounds& rounds, int most_threads) {
  std::cout << std::left << std::setw(38) << row.name << std::right;
  bool met = true;
  for (int threads = 1; threads <= most_threads; ++threads) {
    const double ns = rounds.best_ns(row.name, threads);
    const double ratio = ns / rounds.best_ns(floor.name, threads);
    met = met && ratio <= row.bar.value_or(ratio);
    std::cout << std::setprecision(1) << std::setw(9) << ns << " ns" << std::setprecision(2)
              << std::setw(7) << ratio << "x ("
              << rounds.mean_ns(row.name, threads) / rounds.mean_ns(floor.name, threads) << "x)";
  }
  if (row.bar) std::cout << "   at most " << *row.bar << (met ? "x: met" : "x: MISSED");
  if (row.must_scale) {
    const double scaling = rounds.best_ns(row.name, 2) / rounds.best_ns(row.name, 1);
    std::cout << "; 2 threads " << scaling
              << (scaling <= kScalingBar ? "x of 1: met" : "x of 1: MISSED");
  }
  std::cout << '\n';
}

}  // namespace

void print_ratios(const std::string& title, const std::vector<Case>& cases, bool two_threads) {
  std::string program = "bench";
  std::string interleave = "--benchmark_enable_random_interleaving=true";
  std::array<char*, 2> arguments{program.data(), interleave.data()};
  int count = arguments.size();
  benchmark::Initialize(&count, arguments.data());

  const int most_threads = two_threads ? 2 : 1;
  for (const Case& each : cases) {
    benchmark::RegisterBenchmark(each.name.c_str(), each.loop)
        ->DenseThreadRange(1, most_threads)
        ->UseRealTime()
        ->MinTime(kRoundSeconds)
        ->Repetitions(kRounds);
  }
  Rounds rounds;
  benchmark::RunSpecifiedBenchmarks(&rounds);
  benchmark::ClearRegisteredBenchmarks();

  std::cout << '\n'
            << std::left << std::setw(38) << title << std::right << std::fixed << std::setw(28)
            << "1 thread: best (mean)" << std::setw(28) << (two_threads ? "2 threads" : "") << '\n';
  for (const Case& row : cases) print_row(row, cases.front(), rounds, most_threads);
}

}  // namespace bench
