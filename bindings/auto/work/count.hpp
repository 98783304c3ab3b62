// The FLOPs of some operators that were watched.
#pragma once

namespace stepwatch::python {

struct Count {
  double model = 0;
  double recomputed = 0;
  double compiled = 0;  // the part of `model` that is in compiled code
  double whole = 0;     // and the part whose shapes are not those of a DTensor's shard

  [[nodiscard]] Count times(double factor) const {
    return {model * factor, recomputed * factor, compiled * factor, whole * factor};
  }
  [[nodiscard]] Count plus(const Count& other) const {
    return {model + other.model, recomputed + other.recomputed, compiled + other.compiled,
            whole + other.whole};
  }
  bool operator==(const Count&) const = default;
};

}  // namespace stepwatch::python
