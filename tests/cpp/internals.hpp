// Helpers that reach what the library hides.
#pragma once

#include "runtime/session.hpp"

namespace stepwatch::test {

// Newest first.
inline std::vector<detail::RecentCall> recent_calls(Recorder& recorder) {
  detail::Collector& collector = detail::RecorderAccess::session(recorder).collector();
  return collector.recent_calls(0, true).value_or(detail::RecentCalls()).calls;
}

}  // namespace stepwatch::test
