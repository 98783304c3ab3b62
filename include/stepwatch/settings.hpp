// What a recorder needs to know to turn steps into MFU and MBU, and to check them:
//
//   stepwatch::configure({.model = stepwatch::Model::from_config("llama"), .dtype = "bf16"});
#pragma once

#include <cstdint>
#include <optional>
#include <stepwatch/model.hpp>
#include <stepwatch/seconds.hpp>
#include <stepwatch/thresholds.hpp>
#include <string>

namespace stepwatch {

// What is absent stays as it was.
struct Settings {
  // The FLOPs of a step that gives none. Each of the three replaces the others.
  std::optional<Model> model{};
  std::optional<double> flops_per_token{};
  std::optional<double> flops_per_step{};
  std::optional<Attention> attention{};     // of the model; at first `full`
  std::optional<std::int64_t> seq_len{};    // for steps with neither lengths nor samples
  std::optional<std::string> convention{};  // how FLOPs that are not a model's were counted

  std::optional<std::string> device{};     // a name, or "cpu"; at first the one in use
  std::optional<std::string> dtype{};      // at first the device's usual one
  std::optional<double> peak_flops{};      // FLOP/s of one device, in place of its known peak
  std::optional<double> peak_bandwidth{};  // bytes/s
  std::optional<std::int64_t> devices{};   // that this process drives; at first 1
  // Processes that work on the same batch. Each is credited with an equal part of its work.
  std::optional<std::int64_t> model_parallel{};

  std::optional<std::int64_t> window{};  // steps, up to 1,024; at first 50
  std::optional<std::int64_t> warmup{};  // steps; at first 10

  std::optional<Thresholds> thresholds{};  // of the checks on its reports

  // The time with no step that is a stall; at first 20 usual steps, and at least 3 s.
  std::optional<Seconds> stall_after{};
};

}  // namespace stepwatch
