// Asks torch what counting needs to know, through Python, and runs none of the program's code.
#pragma once

#include "auto/python_objects.hpp"
#include "auto/work/signature.hpp"
#include "base/non_copyable.hpp"

namespace stepwatch::python {

// Tensors are read only within one, so that no mode or subclass of the program's sees that.
class WithoutTorchFunctions : detail::NonCopyable {
 public:
  WithoutTorchFunctions();
  ~WithoutTorchFunctions();

 private:
  nb::object context_;
};

bool is_grad_enabled();
// How many nodes autograd has made on this thread.
std::int64_t autograd_nodes_made();
bool is_plain_tensor(nb::handle value);
// Of the usual batch: a tensor or two, the first of which is no image. Absent for any other.
std::optional<std::int64_t> rows_of_plain_fields(nb::handle batch);
Signature signature_of(nb::handle args, nb::handle kwargs);

}  // namespace stepwatch::python
