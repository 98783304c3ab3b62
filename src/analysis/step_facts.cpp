#include "analysis/step_facts.hpp"

#include <algorithm>

#include "record/merge.hpp"

namespace stepwatch::detail {

WorkAmount amount_of(const Work& work) {
  if (const double bytes = work.bytes.value_or(0); bytes > 0)
    return {.measure = Measure::bytes, .amount = bytes};
  if (const double flops = work.flops.value_or(0); flops > 0) {
    const double padding = std::max(ratio(work.padded_tokens, work.tokens).value_or(1), 1.0);
    return {.measure = Measure::flops, .amount = flops * padding};
  }
  if (const double tokens = std::max(work.padded_tokens, work.tokens).value_or(0); tokens > 0)
    return {.measure = Measure::tokens, .amount = tokens};
  if (const double samples = work.samples.value_or(0); samples > 0)
    return {.measure = Measure::samples, .amount = samples};
  return {};
}

Stage StageTable::stage_at(PathId path, const PathList& paths) {
  if (stages_.size() <= path) stages_.resize(paths.size());
  std::optional<Stage>& stage = stages_[path];
  if (!stage && !paths[path].is_lost) stage = stage_of(names_of(paths, path));
  return stage.value_or(Stage::other);
}

StepFacts StageTable::facts_of(const StepRow& row, const PathList& paths) {
  const double each = 1 / static_cast<double>(row.count);
  const auto seconds = [each](std::uint64_t ns) { return static_cast<double>(ns) * 1e-9 * each; };
  StepFacts facts{
      .index = row.index, .seconds = seconds(row.total_ns), .work = amount_of(row.work)};
  if (facts.work.measure != Measure::none) facts.work.amount *= each;
  for (const Share& share : row.split) {
    const Stage stage = stage_at(share.path, paths);
    if (stage == Stage::other) continue;
    if (is_aside(stage)) facts.aside += seconds(share.ns);
    if (stage == Stage::input) facts.input += seconds(share.ns);
    if (stage == Stage::prefill) facts.is_prefill = row.count == 1;
    if (stage == Stage::communication) {
      facts.wait += seconds(share.ns);
      facts.has_wait = true;
    }
  }
  double device_wait = 0;
  for (const Share& share : row.device) {
    if (stage_at(share.path, paths) == Stage::communication) device_wait += seconds(share.ns);
  }
  facts.wait = std::min(std::max(facts.wait, device_wait), facts.seconds);
  return facts;
}

}  // namespace stepwatch::detail
