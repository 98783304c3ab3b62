// Helpers that reach what the library hides.
#pragma once

#include "runtime/session.hpp"

namespace stepwatch::test {

// Newest first.
inline std::vector<detail::RecentEvent> recent_events(Recorder& recorder) {
  detail::Collector& collector = detail::RecorderAccess::session(recorder).collector();
  return collector.recent_events(0, true).value_or(detail::RecentEvents()).events;
}

}  // namespace stepwatch::test
