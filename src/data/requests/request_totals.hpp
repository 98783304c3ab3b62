// Mergeable sums of ended requests: their time by cause, the slowest, and a sample of all.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stepwatch/detail/duration_stats.hpp>
#include <stepwatch/slow_requests.hpp>
#include <vector>

#include "data/figures.hpp"
#include "data/requests/request_sample.hpp"

namespace stepwatch::detail {

// In the order of the run file, and of `kRequestCauses`.
enum class RequestCause : std::uint8_t {
  queue,
  prefill,
  other_prefills,
  decode,
  garbage_collection,
  compilation,
  pause,
  other
};
using RequestCauseField = StoredFigure<Seconds RequestSplit::*>;
inline constexpr auto kRequestCauses = std::to_array<RequestCauseField>({
    {"queue_s", "queue", Unit::kSeconds, &RequestSplit::queue, "Waiting to be served."},
    {"prefill_s", "own prefill", Unit::kSeconds, &RequestSplit::prefill,
     "The prefill of its own prompt."},
    {"other_prefills_s", "others' prefills", Unit::kSeconds, &RequestSplit::other_prefills,
     "Held up by the prefills of other requests."},
    {"decode_s", "decode", Unit::kSeconds, &RequestSplit::decode, "Decoding its output."},
    {"garbage_collection_s", "garbage collection", Unit::kSeconds,
     &RequestSplit::garbage_collection, "In the engine's `gc` sections."},
    {"compilation_s", "compilation", Unit::kSeconds, &RequestSplit::compilation,
     "In the engine's `compile` sections."},
    {"pause_s", "pause", Unit::kSeconds, &RequestSplit::pause,
     "Time in the engine's steps that their numbers of tokens do not explain."},
    {"other_s", "other", Unit::kSeconds, &RequestSplit::other, "None of the other causes."},
});

template <class Value>
struct ByCause {
  std::array<Value, kRequestCauses.size()> values{};

  Value& operator[](RequestCause cause) { return values[static_cast<std::size_t>(cause)]; }
  const Value& operator[](RequestCause cause) const {
    return values[static_cast<std::size_t>(cause)];
  }
};

// One latency of one request.
struct ExplainedRequest {
  ByCause<std::uint64_t> ns;
  std::uint64_t arrival_ns = 0;
  std::optional<std::uint64_t> prompt_tokens;
  std::uint64_t output_tokens = 0;
  std::uint64_t running = 1;
  bool is_warmup = false;  // most of the time was in the engine's first steps

  [[nodiscard]] std::uint64_t total_ns() const;
  [[nodiscard]] RequestCause main_cause() const;
};

// One latency of all requests.
struct RequestTail {
  ByCause<DurationStats> by_cause;
  // The slowest first. Each main cause has its own few, or one pause would push out all others.
  std::vector<ExplainedRequest> slowest;

  [[nodiscard]] std::uint64_t count() const { return by_cause.values.front().count; }
  void add(const ExplainedRequest& request);
  void keep_if_slow(const ExplainedRequest& request);
  void merge(const RequestTail& other);
};

struct RequestTotals {
  RequestTail first_token;
  RequestTail chunk_gap;  // each request's longest
  RequestTail latency;
  // Histograms of counts.
  DurationStats prompt_tokens;
  DurationStats output_tokens;
  RequestSample sample;

  [[nodiscard]] bool empty() const { return first_token.count() == 0 && latency.count() == 0; }
  void merge(const RequestTotals& other);
};

// The latencies by which requests are ranked, in the order of the run file.
struct RankedLatency {
  RequestFigure figure;
  const char* label;  // of one request's
  RequestTail RequestTotals::* tail;
  SlowRequests SlowestRequests::* slowest;

  [[nodiscard]] const RequestField& field() const {
    return kRequestFields.at(static_cast<std::size_t>(figure));
  }
};
inline constexpr auto kRankedLatencies = std::to_array<RankedLatency>({
    {RequestFigure::first_token, "TTFT", &RequestTotals::first_token,
     &SlowestRequests::first_token},
    {RequestFigure::chunk_gap, "longest ITL", &RequestTotals::chunk_gap,
     &SlowestRequests::chunk_gap},
    {RequestFigure::latency, "end-to-end", &RequestTotals::latency, &SlowestRequests::latency},
});

}  // namespace stepwatch::detail
