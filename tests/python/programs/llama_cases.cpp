// Uses the llama.cpp adapter as a server would, and prints what it saw:  llama_cases MODEL.gguf
#include <stepwatch/llama.hpp>

#include "../../../examples/llama/engine.hpp"

namespace {

// Puts one token at `position` of each sequence.
std::int32_t decode_one_each(stepwatch::LlamaProfiler& profiler, llama_context& context,
                             const std::vector<llama_seq_id>& sequences, llama_pos position) {
  llama_batch batch = llama_batch_init(static_cast<int>(sequences.size()), 0, 1);
  for (const llama_seq_id sequence : sequences) {
    const int at = batch.n_tokens++;
    batch.token[at] = 464;
    batch.pos[at] = position;
    batch.n_seq_id[at] = 1;
    batch.seq_id[at][0] = sequence;
    batch.logits[at] = 1;
  }
  const std::int32_t status = profiler.decode(&context, batch);
  llama_batch_free(batch);
  return status;
}

bool count_outputs(ggml_tensor* node, bool ask, void* count) {
  if (ask) return std::string_view(node->name) == "result_output";
  ++*static_cast<int*>(count);
  return true;
}

}  // namespace

int main(int /*argc*/, char** argv) {  // NOLINT(bugprone-exception-escape): a test may just end
  const llama_model_ptr model = engine::load_model(argv[1]);
  int outputs = 0;
  llama_context_params parameters = engine::parameters_for(512);
  parameters.n_seq_max = 2;
  parameters.cb_eval = count_outputs;
  parameters.cb_eval_user_data = &outputs;
  stepwatch::LlamaProfiler profiler({.sample_every = 2, .print_violations = false});
  const llama_context_ptr context = engine::make_context(*model, profiler.attach(parameters));
  for (llama_pos position = 0; position < 5; ++position)
    decode_one_each(profiler, *context, {0, 1}, position);
  const std::int32_t refused = decode_one_each(profiler, *context, {9999}, 0);
  std::cout << outputs << ' ' << refused << '\n' << stepwatch::to_json(profiler.report()) << '\n';

  // Three drafted tokens are verified at once, by a profiler that this context does not call.
  stepwatch::LlamaProfiler unattached({.print_violations = false});
  std::vector<llama_token> draft(3, 464);
  unattached.decode(context.get(), engine::batch_of(draft), stepwatch::Pass::decode);
  std::cout << stepwatch::to_json(unattached.report());
}
