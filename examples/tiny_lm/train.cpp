// Trains a small language model on a text file, and generates from it under the profiler:
//
//   stepwatch run -- tiny_lm FILE [STEPS]
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <iterator>
#include <stepwatch/profiler.hpp>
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

char sample_byte(std::span<const float> logits, std::mt19937& random) {
  constexpr float kTemperature = 0.5F;
  const float largest = std::ranges::max(logits);
  std::vector<float> weights(logits.size());
  for (std::size_t byte = ' '; byte <= '~'; ++byte)
    weights[byte] = std::exp(std::max((logits[byte] - largest) / kTemperature, -30.0F));
  return static_cast<char>(std::discrete_distribution(weights.begin(), weights.end())(random));
}

// Writes several texts as one batch. The model's own sections become the profiler's operations.
std::vector<std::string> generate(tiny_lm::Model& model, const std::string& text,
                                  std::mt19937& random) {
  constexpr std::size_t kTexts = 32;
  constexpr int kLength = 88;
  std::vector<std::string> texts(kTexts, text.substr(0, tiny_lm::kContext));
  std::ranges::for_each(texts, [](std::string& one) { std::ranges::replace(one, '\n', ' '); });
  stepwatch::Profiler profiler;
  profiler.set_num_layers(tiny_lm::kLayers);
  profiler.set_role("mlp", stepwatch::Role::matmul);
  profiler.start_inference();
  for (int length = 0; length < kLength; ++length) {
    const stepwatch::ProfiledPass pass = profiler.pass(stepwatch::Pass::decode, {.tokens = kTexts});
    tiny_lm::Batch batch;
    for (const std::string& one : texts)
      batch.contexts.insert(batch.contexts.end(), one.end() - tiny_lm::kContext, one.end());
    const tiny_lm::Matrix& logits = model.predict(batch);
    profiler.start("sample");
    for (std::size_t at = 0; at < kTexts; ++at) texts[at] += sample_byte(logits.row(at), random);
    profiler.stop("sample");
  }
  profiler.stop_inference();
  return texts;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an example may just end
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
  std::cout << "it writes: " << generate(model, text, random).front() << '\n';
}
