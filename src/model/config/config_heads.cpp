// The head that each of transformers' classes has.
#include <array>

#include "base/text.hpp"
#include "model/config/architectures.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::int64_t kLabelsOfConfig = -1;

struct TaskClass {
  std::string_view suffix;
  Head head = Head::none;
  bool pooler = false;
  std::int64_t labels = 0;
  bool classifier_bias = true;
};

// The first of each is for a config that names no class.
constexpr auto kDecoderTasks = std::to_array<TaskClass>({
    {.suffix = "ForCausalLM", .head = Head::language_model},
    {.suffix = "LMHeadModel", .head = Head::language_model},
    {.suffix = "Model"},
    {.suffix = "ForSequenceClassification", .labels = kLabelsOfConfig, .classifier_bias = false},
    {.suffix = "ForTokenClassification", .labels = kLabelsOfConfig},
    {.suffix = "ForQuestionAnswering", .labels = 2},
});
constexpr auto kBertTasks = std::to_array<TaskClass>({
    {.suffix = "Model", .pooler = true},
    {.suffix = "ForMaskedLM", .head = Head::masked_language_model},
    {.suffix = "LMHeadModel", .head = Head::masked_language_model},
    {.suffix = "ForPreTraining", .head = Head::masked_language_model, .pooler = true, .labels = 2},
    {.suffix = "ForNextSentencePrediction", .pooler = true, .labels = 2},
    {.suffix = "ForSequenceClassification", .pooler = true, .labels = kLabelsOfConfig},
    {.suffix = "ForMultipleChoice", .pooler = true, .labels = 1},
    {.suffix = "ForTokenClassification", .labels = kLabelsOfConfig},
    {.suffix = "ForQuestionAnswering", .labels = kLabelsOfConfig},
});

std::span<const TaskClass> tasks_of(const Architecture& architecture) {
  if (architecture.model_type == "bert") return kBertTasks;
  return kDecoderTasks;
}

const TaskClass* find_task(const Architecture& architecture, std::string_view class_name) {
  // Sharding renames a class, and a checkpoint keeps that name.
  if (class_name.starts_with("FSDP")) class_name.remove_prefix(4);
  for (const TaskClass& task : tasks_of(architecture)) {
    const std::string name = std::string(architecture.class_prefix).append(task.suffix);
    // The first Llama checkpoints say LLaMA.
    if (lower_case(std::string(class_name)) == lower_case(name)) return &task;
  }
  return nullptr;
}

std::int64_t labels_of(const ConfigFields& config) {
  if (const std::optional<std::int64_t> labels = config.optional_size("num_labels")) return *labels;
  const std::optional<ConfigFields> names = config.object("id2label");
  return names ? std::ssize(names->names()) : 2;
}

}  // namespace

bool is_class_of(const Architecture& architecture, std::string_view class_name) {
  return find_task(architecture, class_name) != nullptr;
}

void read_head(const ConfigFields& config, const Architecture& architecture, ModelShape& shape) {
  const std::vector<std::string> classes = config.texts("architectures");
  const TaskClass* task =
      classes.empty() ? tasks_of(architecture).data() : find_task(architecture, classes.front());
  if (task == nullptr) {
    config.refuse("architectures", "names " + quote_briefly(classes.front()) +
                                       ", which is not a known class of " +
                                       quote_briefly(architecture.model_type) + " models");
  }
  shape.head = task->head;
  shape.pooler = task->pooler;
  shape.labels = task->labels == kLabelsOfConfig ? labels_of(config) : task->labels;
  shape.classifier_bias = shape.labels > 0 && task->classifier_bias;
}

}  // namespace stepwatch::detail
