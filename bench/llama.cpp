// What the llama.cpp adapter costs: two contexts decode the same tokens, turn about.
//
//   bench_llama MODEL.gguf
#include <array>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <stepwatch/llama.hpp>

#include "../examples/llama/engine.hpp"
#include "scratch_capture.hpp"

namespace {

constexpr int kTokens = 256;

// The profiled context's tokens a second over the plain one's.
double speed_ratio(llama_model& model, std::int64_t sample_every) {
  stepwatch::LlamaProfiler profiler({.sample_every = sample_every});
  const llama_context_params parameters = engine::parameters_for(kTokens + 16);
  const std::array contexts{engine::make_context(model, parameters),
                            engine::make_context(model, profiler.attach(parameters))};
  std::vector<llama_token> tokens = engine::tokenize(model, "The first computers were");
  std::array<stepwatch::Seconds, 2> spent{};
  for (int generated = 0; generated <= kTokens; ++generated) {
    for (const int turn : {generated % 2, 1 - (generated % 2)}) {
      llama_context* context = contexts.at(turn).get();
      const auto start = std::chrono::steady_clock::now();
      const llama_batch batch = engine::batch_of(tokens);
      if ((turn == 0 ? llama_decode(context, batch) : profiler.decode(context, batch)) != 0)
        throw std::runtime_error("llama.cpp could not decode the batch");
      llama_synchronize(context);
      if (generated > 0) spent.at(turn) += std::chrono::steady_clock::now() - start;
    }
    tokens = {engine::likeliest(*contexts[0])};
  }
  return spent[0] / spent[1];
}

void print_ratio(llama_model& model, std::int64_t sample_every, std::size_t rounds) {
  std::vector<double> ratios(rounds);
  for (double& ratio : ratios) ratio = speed_ratio(model, sample_every);
  std::ranges::sort(ratios);
  const double median = ratios[rounds / 2];
  std::printf("1 pass in %-3lld  %.3fx (%.3f to %.3f)", static_cast<long long>(sample_every),
              median, ratios.front(), ratios.back());
  if (sample_every == stepwatch::LlamaProfiler::kUsualSampling)
    std::printf("   at least 0.98x: %s", median >= 0.98 ? "met" : "MISSED");
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a benchmark may just end
  const bench::ScratchCapture capture;
  const llama_model_ptr model = engine::load_model(argc > 1 ? argv[1] : "");
  std::printf("\nllama.cpp, tokens a second against no profiler: median (range)\n");
  print_ratio(*model, stepwatch::LlamaProfiler::kUsualSampling, 9);
  print_ratio(*model, 1, 3);
}
