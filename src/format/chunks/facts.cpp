// FACT: how the process is set up, as far as that was seen.
#include "format/chunks/table.hpp"
#include "format/encoding/fields.hpp"

namespace stepwatch::detail {
namespace {

constexpr auto kProgramFactFields = [](auto& io, auto& facts) {
  const auto lines = [&](auto&... each) {
    const auto fields = [&](auto& code) { io(code.function, code.file, code.line, code.is_own); };
    (io.optional(each, fields), ...);
  };
  io.optional(facts.cores, [&](auto& cores) {
    io(cores.count, cores.id);
    io.optional(cores.quota, [&](auto& quota) { io.finite(quota); });
    io.require(cores.usable() > 0, "a process has no core");
  });
  io.optional(facts.pool, [&](auto& pool) {
    io(pool.threads, pool.variable);
    lines(pool.set_at);
  });
  io.list(facts.loaders, [&](auto& loader) {
    auto& restarts = loader.restarts;
    io(loader.workers, loader.is_persistent, loader.is_for_evaluation, loader.has_started,
       loader.first_batches, restarts.count, restarts.new_loaders, restarts.batches);
    io.finite(restarts.start_and_stop_s, restarts.first_batch_s, restarts.rest_s);
    lines(loader.made_at, loader.init_function);
  });
  io.optional(facts.anomaly, [&](auto& anomaly) {
    io(anomaly.passes);
    lines(anomaly.set_at);
  });
  io.optional(facts.generation, [&](auto& generation) {
    io(generation.tokens, generation.positions);
    io.finite(generation.seconds);
    lines(generation.set_at, generation.called_at);
  });
  io.optional(facts.recompilations, [&](auto& all) {
    io.list(all, [&](auto& each) {
      io(each.function, each.what, each.count);
      io.choice(each.change, Change::value);
      io.finite(each.seconds);
      lines(each.called_at, each.input_from);
    });
  });
  io.optional(facts.graph, [&](auto& graph) {
    io.list(graph.sizes, [&](auto& size) {
      io(size.step, size.nodes, size.old_nodes);
      io.finite(size.backward_s);
    });
    io(graph.kept_steps, graph.holder);
    lines(graph.kept_at, graph.backward_at);
  });
  io.optional(facts.cuda, [&](auto& cuda) { io(cuda.has_unused_tf32, cuda.blocks_launches); });
  io.optional(facts.copies, [&](auto& copies) {
    io(copies.pinned_bytes, copies.unpinned_bytes, copies.largest_unpinned_bytes);
    lines(copies.largest_at);
  });
  if (io.at_end()) return;
  io.optional(facts.why_no_profile, [&](auto& why) { io(why); });
  if (io.at_end()) return;
  io.optional(facts.pipeline, [&](auto& pipeline) {
    io(pipeline.ranks, pipeline.position, pipeline.stages, pipeline.micro_batches,
       pipeline.fills_bubble);
    io.require(pipeline.position < pipeline.ranks && pipeline.ranks <= pipeline.stages &&
                   pipeline.micro_batches > 0,
               "a pipeline has no stage or no micro-batch for a rank");
  });
  if (io.at_end()) return;
  io.optional(facts.prompts, [&](auto& prompts) {
    io(prompts.positions, prompts.padding);
    io.require(prompts.padding <= prompts.positions, "prompts have more padding than positions");
    lines(prompts.called_at);
  });
};

Payloads write_facts(const Flush& flush, WriteHistory& history) {
  if (flush.facts == ProgramFacts()) return {};
  return history.in_two_flushes(encode(kProgramFactFields, flush.facts));
}

void read_facts(std::string_view payload, RunFile& file, const RunVisitor& /*visit*/) {
  file.facts = decode<ProgramFacts>(kProgramFactFields, payload, file.paths);
}

}  // namespace

constexpr ChunkKind kFactsChunk{"FACT", write_facts, read_facts, KeepLatest{}, "FACT"};

}  // namespace stepwatch::detail
