// Model. stepwatch/_model_config.py turns Python's forms of a config into JSON.

#include <cmath>
#include <stdexcept>
#include <stepwatch/model.hpp>
#include <vector>

#include "bindings.hpp"
#include "model_shape.hpp"

namespace stepwatch::python {
namespace {

using Count = Declared<"typing.SupportsIndex">;
using Counts = Declared<"_Counts">;

// An int, so that totals add up without overflow or rounding.
nb::int_ as_int(double count) { return nb::steal<nb::int_>(PyLong_FromDouble(std::round(count))); }

std::vector<std::int64_t> token_counts(const std::string& name, nb::handle given) {
  // One call brings a whole array or tensor over.
  const nb::object counts =
      nb::hasattr(given, "tolist") ? given.attr("tolist")() : nb::borrow(given);
  if (!nb::isinstance<nb::iterable>(counts) || nb::isinstance<nb::bytes>(counts) ||
      nb::isinstance<nb::dict>(counts)) {
    return {whole_number(name, counts)};
  }
  const std::string item_name = "each of " + name;
  std::vector<std::int64_t> result;
  for (const nb::handle count : counts) result.push_back(whole_number(item_name, count));
  return result;
}

Model model_at(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0)
    throw nb::python_error();
  const auto name = nb::steal<nb::bytes>(encoded);
  try {
    return Model::from_config(name.c_str());
  } catch (const std::invalid_argument& error) {
    // The message has the file's name, which need not be UTF-8.
    const nb::object text = nb::bytes(error.what()).attr("decode")("utf-8", "backslashreplace");
    throw std::invalid_argument(nb::cast<std::string>(text));
  }
}

Model model_of(nb::handle config) {
  if (nb::isinstance<nb::str>(config) || nb::isinstance<nb::bytes>(config) ||
      nb::hasattr(config, "__fspath__")) {
    return model_at(config);
  }
  const nb::object text = nb::module_::import_("stepwatch._model_config").attr("as_json")(config);
  return Model::from_json(nb::cast<std::string_view>(text));
}

Model changed_model(const Model& model, const nb::kwargs& changes) {
  return Model(changed_shape(model.shape(), changes));
}

void construct_model(Model* self, const Dict<nb::str, Any>& fields) {
  new (self) Model(changed_shape({}, fields));
}

void bind_training_counts(nb::class_<Model>& model) {
  model
      .def(
          "train_flops",
          [](const Model& self, const Counts& lengths, Attention attention) {
            return as_int(self.train_flops(token_counts("lengths", lengths), attention));
          },
          "lengths"_a, "attention"_a = "full",
          "Forward and backward over sequences, or packed documents, of these lengths.")
      .def(
          "hardware_flops",
          [](const Model& self, const Counts& lengths, Attention attention) {
            return as_int(self.hardware_flops(token_counts("lengths", lengths), attention));
          },
          "lengths"_a, "attention"_a = "full", "`train_flops` with what is recomputed, for HFU.")
      .def("train_flops_per_token", &Model::train_flops_per_token, "length"_a,
           "attention"_a = "full")
      .def("hardware_flops_per_token", &Model::hardware_flops_per_token, "length"_a,
           "attention"_a = "full")
      .def("describe_training", &Model::describe_training, "attention"_a = "full",
           "The convention in a few words, such as '6M + full attention'.");
}

void bind_inference_counts(nb::class_<Model>& model) {
  model
      .def(
          "prefill_flops",
          [](const Model& self, const Count& tokens, const Count& cached) {
            return as_int(
                self.prefill_flops(whole_number("tokens", tokens), whole_number("cached", cached)));
          },
          "tokens"_a, "cached"_a = 0, "A forward pass over new tokens that follow cached ones.")
      .def(
          "decode_flops",
          [](const Model& self, const Count& context) {
            return as_int(self.decode_flops(whole_number("context", context)));
          },
          "context"_a, "One token that attends to `context` tokens, itself included.")
      .def(
          "decode_bytes",
          [](const Model& self, const Counts& contexts, Lookup lookup) {
            return as_int(self.decode_bytes(token_counts("contexts", contexts), lookup));
          },
          "contexts"_a, "lookup"_a = "table",
          "What one step of a batch reads: the weights once, and each sequence's KV cache.");
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model> model(module, "Model", nb::is_final(), nb::sig("@typing.final\nclass Model()"),
                          "A transformer's parameters, and the FLOPs and bytes of its work.");
  model
      .def(
          "__init__", [](Model* self, const nb::kwargs& shape) { construct_model(self, shape); },
          nb::sig("def __init__(self, **shape: typing.Any) -> None"),
          "From the fields of a shape, such as `layers` and `hidden_size`.")
      .def_static(
          "from_config",
          [](nb::handle config, const nb::kwargs& changes) {
            return changed_model(model_of(config), changes);
          },
          "config"_a, "changes"_a,
          nb::sig("def from_config(config: object, **changes: typing.Any) -> Model"),
          "From a Hugging Face config.json or its folder, a dict, or a transformers config or "
          "model. `changes` are fields of the shape, such as `lora_rank`.")
      .def("replace", &changed_model, nb::sig("def replace(self, **changes: typing.Any) -> Model"),
           "A copy with these fields of its shape changed.")
      .def_prop_ro("shape", [](const Model& self) { return shape_as_dict(self.shape()); })
      .def_prop_ro("parameters", &Model::parameters)
      .def_prop_ro("active_parameters", &Model::active_parameters)
      .def_prop_ro("adapter_parameters", &Model::adapter_parameters)
      .def("__getstate__", [](const Model& self) { return shape_as_dict(self.shape()); })
      .def("__setstate__", &construct_model)
      .def("__repr__", [](const Model& self) { return to_string(self); });
  bind_training_counts(model);
  bind_inference_counts(model);
}

}  // namespace stepwatch::python
