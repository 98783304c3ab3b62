#include "model_shape.hpp"

#include <stdexcept>

#include "fields.hpp"

namespace stepwatch::python {
namespace {

// Calls `visit(name, field)` for every field.
template <class Shape, class Visit>
void for_each_field(Shape& shape, Visit visit) {
  visit("architecture", shape.architecture);
  visit("layers", shape.layers);
  visit("hidden_size", shape.hidden_size);
  visit("heads", shape.heads);
  visit("kv_heads", shape.kv_heads);
  visit("head_size", shape.head_size);
  visit("mlp_size", shape.mlp_size);
  visit("vocabulary", shape.vocabulary);
  visit("tied_head", shape.tied_head);
  visit("gated_mlp", shape.gated_mlp);
  visit("causal", shape.causal);
  visit("window", shape.window);
  visit("window_layers", shape.window_layers);
  visit("experts", shape.experts);
  visit("active_experts", shape.active_experts);
  visit("expert_size", shape.expert_size);
  visit("shared_expert_size", shape.shared_expert_size);
  visit("shared_expert_gate", shape.shared_expert_gate);
  visit("dense_layers", shape.dense_layers);
  visit("kv_rank", shape.kv_rank);
  visit("query_rank", shape.query_rank);
  visit("rope_size", shape.rope_size);
  visit("value_head_size", shape.value_head_size);
  visit("positions", shape.positions);
  visit("token_types", shape.token_types);
  visit("norms_per_layer", shape.norms_per_layer);
  visit("qk_norm", shape.qk_norm);
  visit("qkv_bias", shape.qkv_bias);
  visit("output_bias", shape.output_bias);
  visit("mlp_bias", shape.mlp_bias);
  visit("norm_bias", shape.norm_bias);
  visit("head", shape.head);
  visit("pooler", shape.pooler);
  visit("labels", shape.labels);
  visit("classifier_bias", shape.classifier_bias);
  visit("weight_bits", shape.weight_bits);
  visit("unquantized_bits", shape.unquantized_bits);
  visit("kv_bits", shape.kv_bits);
  visit("frozen", shape.frozen);
  visit("lora_rank", shape.lora_rank);
  visit("lora_targets", shape.lora_targets);
  visit("recompute", shape.recompute);
  visit("recompute_attention", shape.recompute_attention);
  visit("recompute_head", shape.recompute_head);
}

template <class Field>
void assign(const std::string& name, nb::handle value, Field& field) {
  field = read_field<Field>(name, value);
}

void assign(const std::string& name, nb::handle value, std::int64_t& field) {
  field = whole_number(name, value);
}

// PEFT keeps its targets in a set.
void assign(const std::string& name, nb::handle value, std::vector<std::string>& field) {
  const nb::object names = PyAnySet_Check(value.ptr()) ? nb::list(value) : nb::borrow(value);
  field = read_field<std::vector<std::string>>(name, names);
}

template <class Field>
void assign(const std::string& name, nb::handle value, std::optional<Field>& field) {
  field.reset();
  if (!value.is_none()) assign(name, value, field.emplace());
}

}  // namespace

std::int64_t whole_number(const std::string& name, nb::handle value) {
  if (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0) {
    refuse_type(name, "an int", value);
  }
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) throw std::invalid_argument(name + " does not fit in 64 bits");
  if (number == -1 && PyErr_Occurred() != nullptr) {
    nb::python_error cause;
    nb::raise_from(cause, PyExc_TypeError, "%s must be an int", name.c_str());
  }
  return number;
}

ModelShape changed_shape(ModelShape shape, const nb::dict& changes) {
  for (const auto change : changes) {
    const auto wanted = nb::cast<std::string>(change.first);
    bool known = false;
    for_each_field(shape, [&](const char* name, auto& field) {
      if (wanted != name) return;
      known = true;
      assign(wanted, change.second, field);
    });
    if (!known) throw nb::type_error(("a model's shape has no field '" + wanted + "'").c_str());
  }
  return shape;
}

Dict<nb::str, Any> shape_as_dict(const ModelShape& shape) {
  nb::dict dict;
  for_each_field(shape, [&](const char* name, const auto& field) { dict[name] = field; });
  return dict;
}

}  // namespace stepwatch::python
