// Thrown by set-up and reading, never by recording:
//
//   try { stepwatch::start("runs"); } catch (const stepwatch::Error& e) { std::cerr << e.what(); }
#pragma once

#include <stepwatch/detail/api.h>

#include <stdexcept>

namespace stepwatch {

class STEPWATCH_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stepwatch
