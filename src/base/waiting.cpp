#include "base/waiting.hpp"

#include <atomic>

namespace stepwatch::detail {
namespace {

std::atomic<WaitWrapper> wait_wrapper{nullptr};

}  // namespace

void set_wait_wrapper(WaitWrapper wrapper) noexcept { wait_wrapper.store(wrapper); }

void run_wait(const std::function<void()>& wait) {
  const WaitWrapper wrapper = wait_wrapper.load();
  wrapper != nullptr ? wrapper(wait) : wait();
}

}  // namespace stepwatch::detail
