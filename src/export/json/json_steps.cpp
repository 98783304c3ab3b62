// A run's steps as JSON: all together, by rank, and as goodput.
#include "export/json/json_parts.hpp"
#include "run/goodput.hpp"

namespace stepwatch::detail {

void write_steps(JsonWriter& json, const StepStats& steps) {
  const auto if_stepped = [&](Seconds time) {
    return steps.count() > 0 ? std::optional(time) : std::nullopt;
  };
  write_totals(json, steps);
  write_distribution(json, steps);
  json.field("wall_s", if_stepped(steps.wall));
  json.field("unattributed_s", if_stepped(steps.unattributed));
  const auto write_gaps = [&](const char* key, const Gaps& gaps) {
    json.key(key).objects(gaps, [&](const auto& gap) {
      json.field("place", gap.first);
      json.field("total_s", gap.second);
    });
  };
  write_gaps("gaps", steps.gaps);
  write_gaps("gaps_outside", steps.gaps_outside);
  json.field("overlap_s", if_stepped(steps.overlap));
  json.field("data_wait_s", steps.data_wait());
  json.field("communication_s", steps.communication());
  write_rates(json, steps.rates());
  json.key("split").objects(steps.split, [&](const auto& entry) {
    json.field("path", entry.first);
    json.field("count", entry.second.calls);
    json.field("total_s", entry.second.time);
    json.field("device_s", entry.second.device);
  });
}

void write_ranks(JsonWriter& json, const Run& run) {
  json.key("ranks").objects(run.ranks, [&](const Rank& rank) {
    json.field("rank", rank.rank);
    json.field("attempts", rank.attempts);
    json.field("workers", rank.workers);
    json.key("steps").object([&] { write_steps(json, rank.steps); });
  });
  json.field("missing_ranks", run.missing_ranks);
}

void write_spread(JsonWriter& json, const Run& run, const Path& path) {
  const auto found = run.spread.find(path);
  write_optional_object(json, "spread", found != run.spread.end() ? &found->second : nullptr,
                        [&](const Spread& spread) {
                          json.field("least_s", spread.least);
                          json.field("median_s", spread.median);
                          json.field("most_s", spread.most);
                          json.field("slowest_rank", spread.slowest_rank);
                        });
}

void write_goodput(JsonWriter& json, const Run& run) {
  write_optional_object(json, "goodput", run.goodput ? &*run.goodput : nullptr,
                        [&](const Goodput& goodput) {
                          json.field("share", goodput.share());
                          json.field("wall_s", goodput.wall);
                          for (const GoodputPart& part : kGoodputParts)
                            json.field(std::string(part.name) + "_s", goodput.*part.member);
                          json.field("between_steps_s", goodput.between_steps);
                          json.field("shutdown_s", goodput.shutdown);
                        });
}

}  // namespace stepwatch::detail
