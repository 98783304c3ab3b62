#include <pthread.h>

#include <stepwatch/profiler.hpp>
#include <utility>

namespace stepwatch::inline compiled_in {
namespace {

// Not an object: that would be gone when the host's static destructors report.
#ifdef __GLIBC__
__attribute__((tls_model("initial-exec")))
#endif
__thread Profiler* own_profiler = nullptr;

pthread_key_t make_profiler_key() noexcept {
  pthread_key_t key{};
  pthread_key_create(&key, [](void* /*marker*/) { delete std::exchange(own_profiler, nullptr); });
  return key;
}

pthread_key_t profiler_key() noexcept {
  static const pthread_key_t key = make_profiler_key();
  return key;
}

// Made at load: a fork in the middle of a lazy first use would leave the child waiting for ever.
[[maybe_unused]] const pthread_key_t profiler_key_made_early = profiler_key();

[[gnu::noinline]] Profiler& make_own_profiler() {
  own_profiler = new Profiler;
  pthread_setspecific(profiler_key(), own_profiler);
  return *own_profiler;
}

}  // namespace

Profiler& thread_profiler() {
  return own_profiler != nullptr ? *own_profiler : make_own_profiler();
}

}  // namespace stepwatch::inline compiled_in
