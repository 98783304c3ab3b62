// The bounds that keep a recorder's memory independent of how long it runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stepwatch::detail {

inline constexpr std::size_t kMaxNameBytes = 256;
inline constexpr std::size_t kMaxPaths = 16384;  // each layer of a name is a path
inline constexpr std::size_t kMaxDepth = 128;
inline constexpr std::size_t kMaxCounters = 4096;        // counters and gauges together
inline constexpr std::size_t kMaxOpenOperations = 4096;  // on one thread, besides its stack
inline constexpr std::size_t kMaxOverlapNodes = 2048;    // on one thread
inline constexpr std::size_t kMaxUnbalancedNames = 64;
inline constexpr std::size_t kMaxStreams = 256;
// A program that makes streams without end must not keep them all alive through its timers.
inline constexpr std::size_t kStreamsKept = 64;
inline constexpr double kMaxAddedSeconds = 1e9;
inline constexpr std::int64_t kMaxSequenceLength = 1'000'000'000;
inline constexpr std::size_t kMaxFoundSequences = std::size_t{1} << 20U;  // in one step
inline constexpr std::size_t kRecentSteps = 1024;
inline constexpr std::size_t kRecentDeviceSamples = 4096;
inline constexpr std::size_t kMostPendingSteps = 4096;  // that wait for their device
// A process writes once a second unless it is told otherwise.
inline constexpr double kMissedFlushesS = 2.5;
inline constexpr std::size_t kUsualWindow = 50;
inline constexpr std::size_t kUsualWarmup = 10;
inline constexpr std::size_t kStepBufferBytes = std::size_t{4} << 20U;

}  // namespace stepwatch::detail
