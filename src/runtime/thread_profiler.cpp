
#include <stepwatch/profiler.hpp>
#include <utility>

#include "base/forks.hpp"

namespace stepwatch::inline compiled_in {
namespace {

// Not an object: that would be gone when the host's static destructors report.
STEPWATCH_THREAD_LOCAL Profiler* own_profiler = nullptr;

void delete_own_profiler(void* /*marker*/) { delete std::exchange(own_profiler, nullptr); }

[[gnu::noinline]] Profiler& make_own_profiler() {
  own_profiler = new Profiler;
  pthread_setspecific(detail::ThreadKey<delete_own_profiler>::get(), own_profiler);
  return *own_profiler;
}

}  // namespace

Profiler& thread_profiler() {
  return own_profiler != nullptr ? *own_profiler : make_own_profiler();
}

}  // namespace stepwatch::inline compiled_in
