// A small language model over bytes: it embeds the last few, and predicts the next with an MLP.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <random>
#include <span>
#include <stepwatch/metered_section.hpp>
#include <stepwatch/record.hpp>
#include <vector>

namespace tiny_lm {

inline constexpr std::size_t kVocabulary = 256;
inline constexpr std::size_t kContext = 8;
inline constexpr std::size_t kEmbedding = 16;
inline constexpr std::size_t kWidth = kContext * kEmbedding;
inline constexpr int kLayers = 2;
// 6 for each weight that a token is multiplied by. The embedding is only looked up.
inline constexpr double kTrainingFlopsPerToken = 6.0 * kWidth * ((kLayers * kWidth) + kVocabulary);

struct Matrix {
  Matrix(std::size_t row_count, std::size_t column_count)
      : rows(row_count), columns(column_count), values(rows * columns) {}

  std::span<float> row(std::size_t at) { return std::span(values).subspan(at * columns, columns); }
  [[nodiscard]] std::span<const float> row(std::size_t at) const {
    return std::span(values).subspan(at * columns, columns);
  }

  std::size_t rows;
  std::size_t columns;
  std::vector<float> values;
};

inline void add_scaled(std::span<float> sum, float scale, std::span<const float> values) {
  for (std::size_t at = 0; at < sum.size(); ++at) sum[at] += scale * values[at];
}

inline Matrix transposed(const Matrix& matrix) {
  Matrix result(matrix.columns, matrix.rows);
  for (std::size_t row = 0; row < matrix.rows; ++row) {
    for (std::size_t column = 0; column < matrix.columns; ++column)
      result.row(column)[row] = matrix.row(row)[column];
  }
  return result;
}

inline Matrix product(const Matrix& left, const Matrix& right) {
  Matrix result(left.rows, right.columns);
  for (std::size_t row = 0; row < left.rows; ++row) {
    for (std::size_t at = 0; at < left.columns; ++at)
      add_scaled(result.row(row), left.row(row)[at], right.row(at));
  }
  return result;
}

// Each of the three matrices is read or written once.
inline stepwatch::Cost cost_of_product(const Matrix& left, const Matrix& right) {
  const std::size_t results = left.rows * right.columns;
  return {.flops = 2 * results * left.columns,
          .bytes = sizeof(float) * (left.values.size() + right.values.size() + results)};
}

// Weights, their gradient, and Adam's two moments.
struct Parameter {
  Parameter(std::size_t rows, std::size_t columns, float spread, std::mt19937& random)
      : weights(rows, columns), gradient(weights), mean(weights), square(weights) {
    std::normal_distribution<float> normal(0, spread);
    for (float& weight : weights.values) weight = normal(random);
  }

  // Gives the gradient of `input`, for the layer whose output has `output_gradient`.
  Matrix backward(const Matrix& input, const Matrix& output_gradient) {
    gradient = product(transposed(input), output_gradient);
    return product(output_gradient, transposed(weights));
  }

  void update(int step) {
    const auto count = static_cast<float>(step);
    const float rate = 0.003F * std::sqrt(1 - std::pow(0.99F, count)) / (1 - std::pow(0.9F, count));
    for (std::size_t at = 0; at < weights.values.size(); ++at) {
      const float slope = gradient.values[at];
      // The tiny terms keep the moments of unused weights from decaying into slow denormals.
      mean.values[at] = (0.9F * mean.values[at]) + (0.1F * slope) + 1e-20F;
      square.values[at] = (0.99F * square.values[at]) + (0.01F * slope * slope) + 1e-20F;
      weights.values[at] -= rate * mean.values[at] / (std::sqrt(square.values[at]) + 1e-8F);
    }
  }

  Matrix weights;
  Matrix gradient;
  Matrix mean;
  Matrix square;
};

struct Batch {
  std::vector<unsigned char> contexts;  // kContext bytes for each target
  std::vector<unsigned char> targets;
};

class Model {
 public:
  explicit Model(std::mt19937& random)
      : embedding_(kVocabulary, kEmbedding, 1, random), head_(kWidth, kVocabulary, 0.01F, random) {
    for (int layer = 0; layer < kLayers; ++layer)
      layers_.emplace_back(kWidth, kWidth, 0.1F, random);
  }

  // Gives the mean cross-entropy, in nats a byte.
  float forward(const Batch& batch) {
    STEPWATCH_SECTION("forward");
    predict(batch);
    return cross_entropy(batch);
  }

  // Gives a row of logits for each context.
  const Matrix& predict(const Batch& batch) {
    activations_.assign(1, embed(batch));
    for (int layer = 0; layer < kLayers; ++layer) {
      const Matrix& weights = layers_[layer].weights;
      STEPWATCH_METERED_SECTION("mlp", cost_of_product(activations_.back(), weights), layer);
      Matrix hidden = product(activations_.back(), weights);
      for (float& value : hidden.values) value = std::max(value, 0.0F);
      activations_.push_back(std::move(hidden));
    }
    STEPWATCH_METERED_SECTION("lm_head", cost_of_product(activations_.back(), head_.weights));
    logits_ = product(activations_.back(), head_.weights);
    return logits_;
  }

  void backward(const Batch& batch) {
    STEPWATCH_SECTION("backward");
    stepwatch::Section head("lm_head");
    Matrix gradient = head_.backward(activations_.back(), logits_);
    head.end();
    for (int layer = kLayers - 1; layer >= 0; --layer) {
      STEPWATCH_SECTION("mlp", layer);
      for (std::size_t at = 0; at < gradient.values.size(); ++at) {
        if (activations_[layer + 1].values[at] == 0) gradient.values[at] = 0;
      }
      gradient = layers_[layer].backward(activations_[layer], gradient);
    }
    STEPWATCH_SECTION("embedding");
    std::ranges::fill(embedding_.gradient.values, 0.0F);
    for (std::size_t at = 0; at < batch.contexts.size(); ++at) {
      add_scaled(embedding_.gradient.row(batch.contexts[at]), 1,
                 std::span(gradient.values).subspan(at * kEmbedding));
    }
  }

  void update() {
    STEPWATCH_SECTION("optimizer");
    ++updates_;
    embedding_.update(updates_);
    for (Parameter& layer : layers_) layer.update(updates_);
    head_.update(updates_);
  }

 private:
  [[nodiscard]] Matrix embed(const Batch& batch) const {
    STEPWATCH_SECTION("embedding");
    Matrix embedded(batch.contexts.size() / kContext, kWidth);
    auto next = embedded.values.begin();
    for (const unsigned char byte : batch.contexts)
      next = std::ranges::copy(embedding_.weights.row(byte), next).out;
    return embedded;
  }

  // Leaves the loss's gradient in place of the logits.
  float cross_entropy(const Batch& batch) {
    STEPWATCH_SECTION("loss");
    const auto count = static_cast<float>(logits_.rows);
    float loss = 0;
    for (std::size_t at = 0; at < logits_.rows; ++at) {
      const std::span<float> row = logits_.row(at);
      const float largest = std::ranges::max(row);
      float sum = 0;
      for (float& value : row) sum += value = std::exp(std::max(value - largest, -30.0F));
      loss -= std::log(row[batch.targets[at]] / sum);
      for (float& value : row) value /= sum * count;
      row[batch.targets[at]] -= 1 / count;
    }
    return loss / count;
  }

  Parameter embedding_;
  Parameter head_;
  std::vector<Parameter> layers_;
  std::vector<Matrix> activations_;  // each layer's input, then the head's
  Matrix logits_{0, 0};
  int updates_ = 0;
};

}  // namespace tiny_lm
