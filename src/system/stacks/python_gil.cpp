#include "system/stacks/python_gil.hpp"

#include <pthread.h>

namespace stepwatch::detail {
namespace {

constexpr unsigned kFlagBitsUnderWaiters = 3;

// glibc counts a condition's waiters in the word that has its flags. That word has moved between
// releases, so it is found by setting a flag.
std::optional<Offset> waiters_offset() {
#ifdef __GLIBC__
  constexpr std::uint32_t kUsesMonotonicClock = 2;
  pthread_condattr_t attributes{};
  pthread_cond_t condition{};
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(&condition, &attributes);
  const std::string bytes(reinterpret_cast<const char*>(&condition), sizeof condition);
  pthread_cond_destroy(&condition);
  pthread_condattr_destroy(&attributes);
  for (Offset offset = 0; offset < bytes.size(); offset += sizeof kUsesMonotonicClock) {
    if (value_at<std::uint32_t>(bytes, offset) == kUsesMonotonicClock) return offset;
  }
#endif
  return std::nullopt;
}

}  // namespace

GilReader::GilReader(const PythonInterpreter& python, OwnMemory& memory)
    : gil_(python.gil),
      memory_(memory),
      waiters_in_condition_(waiters_offset()),
      copied_(gil_.size, '\0') {}

GilState GilReader::read() {
  if (memory_.copy({{{gil_.address, gil_.size}}}, copied_.data()) == 0) return {};
  GilState state{.last_holder = value_at<Address>(copied_, gil_.holder),
                 .is_locked = value_at<int>(copied_, gil_.locked) == 1,
                 .switches = value_at<std::uint64_t>(copied_, gil_.switches)};
  if (!waiters_in_condition_) return state;
  for (const Offset condition : gil_.conditions) {
    state.waiters += value_at<std::uint32_t>(copied_, condition + *waiters_in_condition_) >>
                     kFlagBitsUnderWaiters;
  }
  return state;
}

}  // namespace stepwatch::detail
