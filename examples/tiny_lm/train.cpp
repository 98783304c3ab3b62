// Trains a small language model on a text file:  stepwatch run -- tiny_lm FILE [STEPS]
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <stepwatch/recorder.hpp>
#include <string>

#include "model.hpp"

namespace {

constexpr std::size_t kBatchSize = 64;

std::string read_text(const char* path) {
  STEPWATCH_SECTION("read_text");
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

tiny_lm::Batch sample_batch(const std::string& text, std::mt19937& random) {
  STEPWATCH_SECTION("data");
  std::uniform_int_distribution<std::size_t> place(0, text.size() - tiny_lm::kContext - 1);
  tiny_lm::Batch batch;
  while (batch.targets.size() < kBatchSize) {
    const std::string_view window =
        std::string_view(text).substr(place(random), tiny_lm::kContext + 1);
    batch.contexts.insert(batch.contexts.end(), window.begin(), window.end() - 1);
    batch.targets.push_back(window.back());
  }
  return batch;
}

}  // namespace

int main(int argc, char** argv) {
  const std::string text = argc > 1 ? read_text(argv[1]) : "";
  const long steps = argc > 2 ? std::strtol(argv[2], nullptr, 10) : 600;
  if (text.size() <= tiny_lm::kContext || steps <= 0) {
    std::cerr << "usage: tiny_lm FILE [STEPS], with a readable file of at least 9 bytes\n";
    return 2;
  }

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same run each time
  tiny_lm::Model model(random);
  stepwatch::configure(
      {.flops_per_token = tiny_lm::kTrainingFlopsPerToken, .convention = "6M", .dtype = "fp32"});
  stepwatch::begin_step();  // what came before is set-up
  for (long step = 1; step <= steps; ++step) {
    const tiny_lm::Batch batch = sample_batch(text, random);
    const float loss = model.forward(batch);
    model.backward(batch);
    model.update();
    stepwatch::gauge("loss", loss);
    stepwatch::work({.tokens = batch.targets.size()});
    stepwatch::step();
    if (step == 1 || step % 100 == 0) {
      std::cout << "step " << std::setw(4) << step << "  loss " << std::fixed
                << std::setprecision(3) << loss << '\n';
    }
  }
}
