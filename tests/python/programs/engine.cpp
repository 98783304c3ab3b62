// A user's own library, for ctypes to call.
#include <stepwatch/record.hpp>

extern "C" void attend() {
  STEPWATCH_SECTION("attention");
  stepwatch::bump("kernels");
}

extern "C" void call_back(void (*callback)()) {
  STEPWATCH_SECTION("engine");
  callback();
}

extern "C" void attend_often(int calls) {
  for (int call = 0; call < calls; ++call) attend();
}
