// The unit of every time that stepwatch reports. Any std::chrono duration converts to it:
//
//   stepwatch::add("upload", std::chrono::milliseconds(3));
#pragma once

#include <chrono>

namespace stepwatch {

using Seconds = std::chrono::duration<double>;

}  // namespace stepwatch
