// What the loops of one process know of its models, loaders and optimizers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "auto/python_objects.hpp"

namespace stepwatch::python {

using Key = std::uintptr_t;  // of a loader or an optimizer
using Keys = std::set<Key>;

inline constexpr Key kManualUpdate = 0;  // in place of an optimizer's key

// An adapter's `Model`, for the length of one call.
class PassModel {
 public:
  explicit PassModel(nb::handle model) : object_(nb::borrow(model)) {}

  [[nodiscard]] const nb::object& object() const { return object_; }
  [[nodiscard]] std::string name() const {
    return nb::cast<std::string>(attribute<"name">(object_));
  }

  [[nodiscard]] bool is_in_training_mode() const {
    if (!mode_) mode_ = is_true(call_method<"is_in_training_mode">(object_));
    return *mode_;
  }
  [[nodiscard]] bool has_left_training() const {
    return is_set<"trained_mode">(object_) && !is_in_training_mode();
  }
  [[nodiscard]] bool is_trained() const {
    return !attribute<"trained_mode">(object_).is_none() ||
           is_true(call_method<"is_optimized">(object_));
  }
  void note_trained_mode() const { set_attribute<"trained_mode">(object_, is_in_training_mode()); }

 private:
  nb::object object_;
  mutable std::optional<bool> mode_;
};

// A step is a round in which no optimizer steps twice.
class Optimizers {
 public:
  [[nodiscard]] bool exist() const { return !alive_.empty(); }

  void add(Key key) {
    alive_.insert(key);
    expected_.insert(key);
  }

  void forget(Key key) {
    for (Keys* keys : {&alive_, &expected_, &stepped_}) keys->erase(key);
  }

  bool completes(const Keys& round, Key last) {
    if (stepped_.insert(last).second) add(last);
    return std::ranges::includes(round, expected_);
  }

  // A round has ended without them.
  void forget_idle() {
    std::erase_if(expected_, [this](Key key) { return !stepped_.contains(key); });
  }

 private:
  Keys alive_;
  Keys expected_;  // one that has yet to step may be the last of the first round
  Keys stepped_;
};

struct Loaders {
  Keys trained_on;
  Keys evaluated_on;
  bool feed_training = false;

  // The key may have been that of a loader that is gone.
  void add(Key key) {
    constexpr std::size_t kMostLoaders = 1024;
    for (Keys* keys : {&trained_on, &evaluated_on}) {
      keys->erase(key);
      if (keys->size() >= kMostLoaders) keys->clear();
    }
  }
};

struct Program {
  Optimizers optimizers;
  Loaders loaders;
  nb::object last_trained = nb::none();  // a model
  bool has_several_models = false;
  bool has_trained = false;   // on any thread
  bool has_inferred = false;  // and has not begun to train since

  [[nodiscard]] bool trains() const { return has_trained || optimizers.exist(); }
  auto references() { return std::array{&last_trained}; }
};

}  // namespace stepwatch::python
