// The little of llama.cpp's API that greedy generation needs.
#pragma once

#include <llama-cpp.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <span>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace engine {

inline llama_model_ptr load_model(const char* path) {
  llama_log_set(
      [](ggml_log_level level, const char* text, void* /*unused*/) {
        if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
      },
      nullptr);
  ggml_backend_load_all();
  llama_model_ptr model(llama_model_load_from_file(path, llama_model_default_params()));
  if (!model) throw std::runtime_error(std::string("cannot load the model ") + path);
  return model;
}

inline llama_context_params parameters_for(std::size_t positions) {
  llama_context_params parameters = llama_context_default_params();
  parameters.n_ctx = static_cast<std::uint32_t>(positions);
  parameters.n_threads = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  parameters.n_threads_batch = parameters.n_threads;
  return parameters;
}

inline llama_context_ptr make_context(llama_model& model, const llama_context_params& parameters) {
  llama_context_ptr context(llama_init_from_model(&model, parameters));
  if (!context) throw std::runtime_error("cannot make a context");
  return context;
}

inline std::vector<llama_token> tokenize(const llama_model& model, const std::string& text) {
  std::vector<llama_token> tokens(text.size() + 2);
  const int count =
      llama_tokenize(llama_model_get_vocab(&model), text.data(), static_cast<int>(text.size()),
                     tokens.data(), static_cast<int>(tokens.size()), true, true);
  if (count <= 0) throw std::runtime_error("the prompt has no tokens");
  tokens.resize(count);
  return tokens;
}

inline llama_batch batch_of(std::vector<llama_token>& tokens) {
  return llama_batch_get_one(tokens.data(), static_cast<int>(tokens.size()));
}

inline llama_token likeliest(llama_context& context) {
  const int count = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(&context)));
  const std::span<const float> logits(llama_get_logits_ith(&context, -1), count);
  return static_cast<llama_token>(std::ranges::max_element(logits) - logits.begin());
}

inline std::string text_of(const llama_model& model, llama_token token) {
  std::array<char, 256> piece{};
  const int size = llama_token_to_piece(llama_model_get_vocab(&model), token, piece.data(),
                                        piece.size(), 0, false);
  return {piece.data(), static_cast<std::size_t>(std::max(size, 0))};
}

}  // namespace engine
