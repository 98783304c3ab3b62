// What a recorder tells of its use. `src/runtime` listens.
#pragma once

#include "base/non_copyable.hpp"

namespace stepwatch::detail {

class RecordingObserver : NonCopyable {
 public:
  virtual ~RecordingObserver() = default;

  // On the stepping thread, which it must not make wait.
  virtual void step_closed() = 0;
  // The same, at the first device section.
  virtual void device_used() = 0;
};

}  // namespace stepwatch::detail
