// Every wait for a device or a listener goes through here, and every call of a driver that can
// block, so that Python can let go of its GIL meanwhile. The caller must hold no lock.
#pragma once

#include <stepwatch/detail/api.h>

#include <atomic>
#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace stepwatch::detail {

using WaitWrapper = void (*)(const std::function<void()>& wait);

STEPWATCH_API void set_wait_wrapper(WaitWrapper wrapper) noexcept;
extern std::atomic<WaitWrapper> wait_wrapper;

template <class Wait>
void run_wait(Wait wait) {
  const WaitWrapper wrapper = wait_wrapper.load();
  wrapper != nullptr ? wrapper(std::ref(wait)) : static_cast<void>(wait());
}

// The same for a call that gives a result.
template <class Call>
auto run_blocking(Call call) {
  std::optional<std::invoke_result_t<Call>> result;
  run_wait([&] { result.emplace(call()); });
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the call has run, or else thrown
  return *std::move(result);
}

}  // namespace stepwatch::detail
