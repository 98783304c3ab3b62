// Where the checks on a measurement fire. A value exactly on a threshold passes.
//
//   stepwatch::configure({.thresholds = stepwatch::Thresholds{.min_coverage = 0.7}});
#pragma once

namespace stepwatch {

struct Thresholds {
  double min_coverage = 0.85;     // of the measured span, in operations or sections
  double max_coverage = 1;        // the same, on one thread or stream
  double min_head_to_norm = 10;   // the output head's mean time over the norms'
  double min_matmul_share = 0.5;  // of the operations' time
  double max_overhead = 0.01;     // stepwatch's own estimated cost, as a share of the span

  bool operator==(const Thresholds&) const = default;
};

}  // namespace stepwatch
