#include "auto/work/torch_reading.hpp"

namespace stepwatch::python {
namespace {

constexpr int kDeepestInput = 5;
constexpr Py_ssize_t kFewestLikeItems = 3;

// What a layout is made of, beside the names of arguments.
enum class Mark : std::uint8_t { tensor, tensor_with_grad, none, yes, no, like_items };

// The program has imported torch, and the adapter the module of containers.
struct TorchNames {
  static nb::handle find(const char* module, const char* name) {
    return nb::object(nb::module_::import_(module).attr(name)).release();
  }

  nb::handle tensor = find("torch", "Tensor");
  nb::handle disable_functions = find("torch._C", "DisableTorchFunction");
  nb::handle is_grad_enabled = find("torch", "is_grad_enabled");
  nb::handle sequence_number = find("torch._C._autograd", "_get_sequence_nr");
  nb::handle parts_of = find("stepwatch._auto.torch.work.containers", "parts_of");
};

// Not a static object, whose lock a thread would hold while it waits for the GIL.
const TorchNames& torch_names() {
  static const TorchNames* names = nullptr;
  if (names == nullptr) names = new TorchNames;
  return *names;
}

void mark(Signature& signature, Mark kind) {
  signature.layout = mixed(signature.layout, static_cast<Hash>(kind));
}

void add_input(nb::handle value, Signature& signature, int depth);

// Only the first item's layout counts, so that lists of any length are of one kind.
void add_like_items(nb::handle list, Py_ssize_t length, Signature& signature, int depth) {
  Signature inner{.layout = signature.layout};
  std::optional<Hash> after_first;
  for (const nb::handle item : call(torch_names().parts_of, list)) {
    add_input(item, inner, depth - 1);
    after_first = after_first.value_or(inner.layout);
  }
  signature.layout = after_first.value_or(signature.layout);
  mark(signature, Mark::like_items);
  Signature::Input& added = signature.inputs.emplace_back();
  for (Signature::Input& each : inner.inputs) {
    if (each.items.empty()) added.items.push_back(std::move(each.shape));
  }
  if (added.items.empty()) added.shape = {length};
}

void add_input(nb::handle value, Signature& signature, int depth) {
  PyObject* object = value.ptr();
  if (PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(torch_names().tensor.ptr()))) {
    mark(signature, is_set<"requires_grad">(value) ? Mark::tensor_with_grad : Mark::tensor);
    Shape& shape = signature.inputs.emplace_back().shape;
    if (!is_set<"is_nested">(value)) nb::try_cast(attribute<"shape">(value), shape);
  } else if (value.is_none()) {
    mark(signature, Mark::none);
  } else if (PyBool_Check(object)) {
    mark(signature, object == Py_True ? Mark::yes : Mark::no);
  } else if (depth == 0 || PyLong_Check(object) || PyFloat_Check(object)) {
    return;
  } else if ((PyList_Check(object) || PyTuple_Check(object)) &&
             Py_SIZE(object) >= kFewestLikeItems) {
    add_like_items(value, Py_SIZE(object), signature, depth);
  } else {
    for (const nb::handle item : call(torch_names().parts_of, value))
      add_input(item, signature, depth - 1);
  }
}

}  // namespace

WithoutTorchFunctions::WithoutTorchFunctions() : context_(call(torch_names().disable_functions)) {
  call_method<"__enter__">(context_);
}

WithoutTorchFunctions::~WithoutTorchFunctions() {
  PyObject* result = PyObject_CallMethodNoArgs(context_.ptr(), interned<"__exit__">());
  if (result == nullptr) PyErr_Clear();
  Py_XDECREF(result);
}

bool is_grad_enabled() { return is_true(call(torch_names().is_grad_enabled)); }

std::int64_t autograd_nodes_made() {
  return nb::cast<std::int64_t>(call(torch_names().sequence_number));
}

bool is_plain_tensor(nb::handle value) { return value.type().is(torch_names().tensor); }

std::optional<std::int64_t> rows_of_plain_fields(nb::handle batch) {
  PyObject* fields = batch.ptr();
  if (!PyList_CheckExact(fields) && !PyTuple_CheckExact(fields)) return std::nullopt;
  if (Py_SIZE(fields) == 0 || Py_SIZE(fields) > 2) return std::nullopt;
  const nb::handle first = PySequence_Fast_GET_ITEM(fields, 0);
  if (!is_plain_tensor(first) || is_set<"is_nested">(first)) return std::nullopt;
  const nb::object shape = attribute<"shape">(first);
  if (Py_SIZE(shape.ptr()) == 0 || Py_SIZE(shape.ptr()) == 3) return std::nullopt;
  return nb::cast<std::int64_t>(nb::handle(PyTuple_GET_ITEM(shape.ptr(), 0)));
}

Signature signature_of(nb::handle args, nb::handle kwargs) {
  Signature signature;
  for (const nb::handle value : nb::cast<nb::tuple>(args))
    add_input(value, signature, kDeepestInput);
  for (const auto& [name, value] : nb::cast<nb::dict>(kwargs)) {
    signature.layout = mixed(signature.layout, static_cast<Hash>(nb::hash(name)));
    add_input(value, signature, kDeepestInput);
  }
  return signature;
}

}  // namespace stepwatch::python
