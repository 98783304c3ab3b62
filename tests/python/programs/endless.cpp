// Steps until it is killed.
#include <chrono>
#include <cstdio>
#include <stepwatch/record.hpp>
#include <thread>

int main() {
  std::puts("ready");
  std::fflush(stdout);
  while (true) {
    {
      STEPWATCH_SECTION("forward");
      STEPWATCH_SECTION("attention");
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    stepwatch::step();
  }
}
