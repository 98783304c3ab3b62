// Using the adapters' Python objects from C++. Every failure throws nb::python_error.
#pragma once

#include <array>
#include <utility>

#include "bindings.hpp"
#include "interpreter.hpp"

namespace stepwatch::python {

// NOLINTBEGIN(concurrency-mt-unsafe): the GIL is held
template <Text Name>
PyObject* interned() {
  static PyObject* name = nullptr;
  if (name == nullptr) name = PyUnicode_InternFromString(Name.text);
  return name;
}
// NOLINTEND(concurrency-mt-unsafe)

// Any Python code may let go of the GIL, and a daemon thread may then never get it back.
template <class Action>
nb::object result_of(Action action) {
  PyObject* result = parking_at_shutdown(action);
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

template <Text Name>
nb::object attribute(nb::handle owner) {
  return result_of([&] { return PyObject_GetAttr(owner.ptr(), interned<Name>()); });
}

template <Text Name, class Value>
void set_attribute(nb::handle owner, const Value& value) {
  nb::setattr(owner, interned<Name>(), nb::cast(value));
}

inline bool is_true(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

template <Text Name>
bool is_set(nb::handle owner) {
  return is_true(attribute<Name>(owner));
}

template <class Call, class... Arguments>
nb::object call_with(Call call, const Arguments&... arguments) {
  const std::array<nb::object, sizeof...(Arguments)> objects{
      nb::cast(arguments, nb::rv_policy::copy)...};
  std::array<PyObject*, sizeof...(Arguments)> pointers{};
  std::ranges::transform(objects, pointers.begin(), [](nb::handle each) { return each.ptr(); });
  return result_of([&] { return call(pointers.data(), pointers.size()); });
}

template <class... Arguments>
nb::object call(nb::handle function, const Arguments&... arguments) {
  return call_with(
      [&](PyObject* const* all, std::size_t count) {
        return PyObject_Vectorcall(function.ptr(), all, count, nullptr);
      },
      arguments...);
}

template <Text Name, class... Arguments>
nb::object call_method(nb::handle owner, const Arguments&... arguments) {
  return call_with(
      [](PyObject* const* all, std::size_t count) {
        return PyObject_VectorcallMethod(interned<Name>(), all, count, nullptr);
      },
      owner, arguments...);
}

// Lets Python collect the cycles through a type whose `references()` points to its objects.
template <class Type>
nb::type_slots collectable() {
  constexpr traverseproc kTraverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (const nb::object* each : nb::inst_ptr<Type>(self)->references()) Py_VISIT(each->ptr());
    return 0;
  };
  constexpr inquiry kClear = [](PyObject* self) {
    if (!nb::inst_ready(self)) return 0;
    for (nb::object* each : nb::inst_ptr<Type>(self)->references()) *each = nb::none();
    return 0;
  };
  static const std::array<PyType_Slot, 3> slots{
      {{Py_tp_traverse, reinterpret_cast<void*>(kTraverse)},
       {Py_tp_clear, reinterpret_cast<void*>(kClear)},
       {0, nullptr}}};
  return {slots.data()};
}

}  // namespace stepwatch::python
