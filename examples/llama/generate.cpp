// Generates text under the profiler:  llama_generate MODEL.gguf [PROMPT] [TOKENS] [SAMPLE_EVERY]
#include <cstdlib>
#include <stepwatch/llama.hpp>

#include "engine.hpp"

namespace {

void generate(const char* path, const std::string& prompt, long count, long sample_every) {
  const llama_model_ptr model = engine::load_model(path);
  std::vector<llama_token> tokens = engine::tokenize(*model, prompt);
  stepwatch::LlamaProfiler profiler({.sample_every = sample_every, .print_violations = false});
  const llama_context_ptr context =
      engine::make_context(*model, profiler.attach(engine::parameters_for(tokens.size() + count)));

  std::cout << prompt;
  stepwatch::Request request;
  for (long generated = 0; generated < count; ++generated) {
    if (profiler.decode(context.get(), engine::batch_of(tokens)) != 0)
      throw std::runtime_error("llama.cpp could not decode the batch");
    tokens = {engine::likeliest(*context)};
    std::cout << engine::text_of(*model, tokens.front()) << std::flush;
    request.chunk();
  }
  request.finish();
  std::cout << "\n\n" << stepwatch::format_report(profiler.report());
}

}  // namespace

int main(int argc, char** argv) {
  const auto number = [&](int at, long otherwise) {
    return argc > at ? std::strtol(argv[at], nullptr, 10) : otherwise;
  };
  try {
    if (argc < 2 || number(3, 1) <= 0)
      throw std::invalid_argument(
          "usage: llama_generate MODEL.gguf [PROMPT] [TOKENS] [SAMPLE_EVERY]");
    generate(argv[1], argc > 2 ? argv[2] : "The first computers were", number(3, 200),
             number(4, stepwatch::LlamaProfiler::kUsualSampling));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
}
