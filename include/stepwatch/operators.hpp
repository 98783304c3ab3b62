// The operators and kernels of some steps, summed: from `stepwatch run --profile`, or from a trace
// of torch.profiler.
//
//   if (run.operators)
//     for (const stepwatch::OperatorStats& each : run.operators->operators) std::cout << each.name;
#pragma once

#include <cstdint>
#include <optional>
#include <stepwatch/seconds.hpp>
#include <string>
#include <vector>

namespace stepwatch {

// Work on a device: a kernel, a copy or a fill.
struct KernelStats {
  std::string name;
  std::uint64_t count = 0;
  Seconds total{};
  bool is_copy = false;  // or a fill
};

// The calls of an operator whose tensors have the same shapes.
struct ShapeStats {
  std::string shapes;  // "[64, 512], [512, 2048]"
  std::uint64_t count = 0;
  double elements = 0;
};

// The arithmetic of an operator that multiplies matrices. Where such calls nest, the outer counts.
struct ProductStats {
  double flops = 0;
  Seconds time{};     // of those calls and all inside them: on the device if they used one
  std::string dtype;  // of most of the FLOPs, as `find_peak` spells it
  std::optional<double> peak_flops{};  // a second, for that dtype
};

struct OperatorStats {
  std::string name;
  std::uint64_t count = 0;
  Seconds total{};   // on the host, with the operators that it calls
  Seconds self{};    // without them
  Seconds device{};  // of the kernels that it launched itself
  // In the tensors that it was given. Absent where shapes were not recorded.
  std::optional<double> elements{};
  std::optional<ProductStats> product{};
  std::vector<ShapeStats> shapes{};    // the few with the most elements, in that order
  std::vector<KernelStats> kernels{};  // that it launched itself, the longest first
};

// Time in which a device ran nothing.
struct IdleTime {
  std::string cause;  // docs/reference/profiling.md lists them
  Seconds time{};
};

// Over all of a device's events.
struct DeviceActivity {
  std::string name;  // empty where it is not known
  Seconds span{};    // from the first event's start to the last one's end
  Seconds busy{};
  Seconds communication{};          // in which a kernel of NCCL or RCCL ran
  Seconds exposed_communication{};  // and no other kernel did
  std::vector<IdleTime> idle{};     // the largest first; they add up to `span - busy`
};

struct OperatorProfile {
  enum class Reason : std::uint8_t { usual, slowdown, requested, trace };

  Reason reason = Reason::requested;
  std::uint64_t first_step = 0;
  std::uint64_t steps = 0;  // 0 for a trace that marks none
  Seconds wall{};           // of those steps, as they ran with the profiler on
  Seconds cost{};           // what taking it added to the run; 0 for a trace
  // The longest first: by `device` where there is a device, and else by `self`.
  std::vector<OperatorStats> operators{};
  std::vector<KernelStats> kernels{};  // all, also those with no operator; the longest first
  std::optional<DeviceActivity> device{};
  std::string note{};  // what is missing from it and why, in sentences
};

}  // namespace stepwatch
