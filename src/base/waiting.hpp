// Every wait for a device or a listener goes through here, so that Python can let go of its GIL
// meanwhile.
#pragma once

#include <stepwatch/detail/api.h>

#include <functional>

namespace stepwatch::detail {

using WaitWrapper = void (*)(const std::function<void()>& wait);

STEPWATCH_API void set_wait_wrapper(WaitWrapper wrapper) noexcept;
void run_wait(const std::function<void()>& wait);

}  // namespace stepwatch::detail
