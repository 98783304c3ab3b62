#include "base/waiting.hpp"

namespace stepwatch::detail {

constinit std::atomic<WaitWrapper> wait_wrapper{nullptr};

void set_wait_wrapper(WaitWrapper wrapper) noexcept { wait_wrapper.store(wrapper); }

}  // namespace stepwatch::detail
