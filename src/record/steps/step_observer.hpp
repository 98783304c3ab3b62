// What a recorder tells of its steps as they close. `src/runtime` listens.
#pragma once

namespace stepwatch::detail {

class StepObserver {
 public:
  StepObserver() = default;
  StepObserver(const StepObserver&) = delete;
  StepObserver& operator=(const StepObserver&) = delete;
  StepObserver(StepObserver&&) = delete;
  StepObserver& operator=(StepObserver&&) = delete;
  virtual ~StepObserver() = default;

  // On the stepping thread, which it must not make wait.
  virtual void step_closed() = 0;
  // The same. An adapter has begun a section, and no step has closed yet.
  virtual void loop_began() = 0;
};

}  // namespace stepwatch::detail
