// Writes a benchmark's result. bench_json_reader.cpp reads it, and docs/reference/benchmarking.md
// has the keys.
#include "export/json/bench_json.hpp"

#include <stepwatch/bench_file.hpp>

#include "base/output_file.hpp"
#include "bench/ranking.hpp"
#include "export/json/json_parts.hpp"

namespace stepwatch {
namespace detail {
namespace {

void write_bench_findings(JsonWriter& json, const std::vector<Finding>& findings) {
  json.key("findings").objects(findings, [&](const Finding& each) { write_finding(json, each); });
}

void write_bench_stats(JsonWriter& json, const BenchStats& stats) {
  const BenchNotes& notes = stats.notes();
  json.field("label", stats.label());
  json.field("machine", notes.machine);
  json.field("device", notes.device);
  json.field("cache", notes.cache);
  json.field("batch", notes.batch);
  json.field("precision", notes.precision);
  json.field("flops", notes.cost.flops);
  json.field("bytes", notes.cost.bytes);
  json.object_or_null("peak", notes.peak, [&](const Peak& peak) {
    for (const auto& [key, member] : kPeakTextKeys) json.field(key, peak.*member);
    json.field("flops", peak.flops);
    json.field("bandwidth", peak.bandwidth);
  });
  json.object_or_null("peak_memory", notes.peak_memory, [&](const PeakMemory& peak) {
    json.field("bytes", peak.bytes);
    json.field("source", peak.source);
  });
  write_bench_findings(json, notes.findings);
  json.field("times_s", stats.times());
}

void write_ranking(JsonWriter& json, const Ranking& ranking) {
  json.field("tolerance", ranking.tolerance);
  json.field("interleaved", ranking.interleaved);
  json.field("outputs_checked", ranking.outputs_checked);
  json.key("pairs").objects(ranking.pairs, [&](const Ranking::Pair& pair) {
    json.field("baseline", pair.baseline);
    json.field("candidate", pair.candidate);
    json.field("verdict", pair.verdict);
    json.field("ratio", pair.ratio);
    json.object_or_null("interval", pair.interval, [&](Comparison::Interval interval) {
      json.field("low", interval.low);
      json.field("high", interval.high);
    });
  });
  write_bench_findings(json, ranking.findings);
  json.key("stats").objects(ranking.stats,
                            [&](const BenchStats& stats) { write_bench_stats(json, stats); });
}

}  // namespace
}  // namespace detail

std::string to_json(const BenchResult& result) {
  detail::JsonWriter json;
  json.object([&] {
    json.field(detail::kBenchVersionKey, detail::kBenchVersion);
    json.field("kind", detail::kBenchKinds.at(result.index()));
    if (const auto* stats = std::get_if<BenchStats>(&result)) {
      detail::write_bench_stats(json, *stats);
    } else if (const auto* comparison = std::get_if<Comparison>(&result)) {
      detail::write_ranking(json, detail::ranking_of(*comparison));
    } else {
      detail::write_ranking(json, std::get<Ranking>(result));
    }
  });
  return json.text();
}

void save_bench(const BenchResult& result, const std::string& path) {
  detail::replace_file(path, to_json(result) + "\n");
}

}  // namespace stepwatch
