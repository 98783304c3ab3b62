// What counting needs to know of a model at each step.
#pragma once

#include "auto/python_objects.hpp"
#include "auto/work/signature.hpp"

namespace stepwatch::python {

// Which weights take gradients, checked for a few layers at a time.
class WeightFlags {
 public:
  WeightFlags() = default;
  explicit WeightFlags(const std::vector<nb::object>& modules) {
    for (const nb::object& each : modules) layers_.push_back({nb::weakref(each), flags_of(each)});
  }

  [[nodiscard]] Hash hash() const {
    Hash all = 0;
    for (const Layer& layer : layers_) all = mixed(all, layer.flags);
    return all;
  }

  // Each call checks other layers, spread over all of them.
  bool seem_unchanged() {
    constexpr std::size_t kChecked = 4;
    const std::size_t stride = std::max<std::size_t>((layers_.size() + kChecked - 1) / kChecked, 1);
    for (std::size_t at = ++turn_ % stride; at < layers_.size(); at += stride) {
      const nb::object module = call(layers_[at].module);
      if (module.is_none() || flags_of(module) != layers_[at].flags) return false;
    }
    return true;
  }

 private:
  struct Layer {
    nb::object module;  // a weak reference
    Hash flags;
  };

  static Hash flags_of(nb::handle module) {
    Hash flags = 0;
    // In TorchScript they are in no dict.
    for (const nb::handle weight : call_method<"values">(attribute<"_parameters">(module)))
      flags = mixed(flags, !weight.is_none() && is_set<"requires_grad">(weight) ? 1 : 0);
    return flags;
  }

  std::vector<Layer> layers_;
  std::size_t turn_ = 0;
};

// What Python's `ModelTraits`, which derives from it, has found of a model.
struct ModelFacts {
  Hash number = 0;
  bool takes_tokens = false;
  bool is_table = false;
  bool is_placed = false;  // the recorder knows its device
  bool may_be_time_first = false;
  bool is_time_first = false;
  std::int64_t trainable = 0;  // changes when weights are frozen, freed or replaced
  std::int64_t nodes = 0;      // in the last graph that it was part of
  WeightFlags flags;
};

inline ModelFacts& facts_of(nb::handle traits) { return nb::cast<ModelFacts&>(traits); }

}  // namespace stepwatch::python
