#include "data/failed_guard.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <utility>

#include "base/text.hpp"

namespace stepwatch::detail {
namespace {

constexpr std::size_t kLongestVariable = 80;

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::string_view after_marker(std::string_view text, std::string_view marker) {
  const std::size_t at = text.find(marker);
  return at == std::string_view::npos ? "" : text.substr(at + marker.size());
}

// The variable that `text` starts with, such as self._modules['head'].scale, as a user writes it.
std::string leading_variable(std::string_view text) {
  std::string name;
  for (const char letter : text.substr(0, kLongestVariable)) {
    const bool is_quote =
        letter == '\'' && std::ranges::count(name, '[') > std::ranges::count(name, ']');
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0 && !is_quote &&
        !mentions("_.[]", {&letter, 1}))
      break;
    name += letter;
  }
  for (const std::string_view table :
       {"._modules['", "._parameters['", "._buffers['", "G['", "L['"}) {
    for (std::size_t at = name.find(table); at != std::string::npos; at = name.find(table)) {
      const std::size_t end = name.find("']", at + table.size());
      if (end == std::string::npos || (table.front() != '.' && at != 0)) break;
      name.erase(end, 2).replace(at, table.size(), table.front() == '.' ? "." : "");
    }
  }
  return name;
}

std::string quoted_variable(const std::string& name) { return "`" + name + "`"; }

FailedGuard failed_tensor_guard(std::string_view guard) {
  const std::string tensor = quoted_variable(leading_variable(after_marker(guard, "tensor '")));
  if (const auto index = leading_number(after_marker(guard, "size mismatch at index ")))
    return {Change::shape, "dimension " + number_text(*index) + " of " + tensor};
  if (mentions(guard, "stride mismatch"))
    return {Change::shape, "the shape or layout of " + tensor};
  if (mentions(guard, "rank mismatch"))
    return {Change::other, "the number of dimensions of " + tensor};
  if (mentions(guard, "dtype mismatch")) return {Change::other, "the dtype of " + tensor};
  if (mentions(guard, "requires_grad")) return {Change::other, "`requires_grad` of " + tensor};
  return {Change::other, "the tensor " + tensor};
}

}  // namespace

FailedGuard read_failed_guard(std::string_view reason) {
  // "0/3: n == 4  # the source line that used it"
  std::string_view guard = reason.substr(0, std::min(reason.find('\n'), reason.find("  #")));
  if (leading_number(guard) && mentions(guard, ": ")) guard = after_marker(guard, ": ");
  if (guard.starts_with("tensor '")) return failed_tensor_guard(guard);
  if (guard.starts_with("GLOBAL_STATE"))
    return {Change::other, "one of torch's modes, such as gradients or autocast"};
  if (guard.starts_with("BACKEND_MATCH")) return {Change::other, "the compiler's back end"};
  if (guard.starts_with("Cache line invalidated"))
    return {Change::other, "an object that it was compiled for"};
  constexpr std::array<std::pair<std::string_view, const char*>, 3> kCalls{
      {{"len(", "the length of "},
       {"___check_obj_id(", "the object "},
       {"___check_type_id(", "the type of "}}};
  for (const auto& [call, words] : kCalls) {
    if (guard.starts_with(call))
      return {Change::other, words + quoted_variable(leading_variable(guard.substr(call.size())))};
  }
  if (const std::size_t size = guard.find(".size()["); size != std::string_view::npos) {
    const std::size_t start = guard.find_last_of(" (*", size) + 1;
    return {Change::shape,
            "the shape of " + quoted_variable(leading_variable(guard.substr(start, size - start)))};
  }
  const std::string name = leading_variable(guard);
  const std::string_view relation = after_marker(guard, " ");
  if (name.empty() || leading_number(name) || mentions(guard.substr(0, guard.find(' ')), "(") ||
      !(relation.starts_with("== ") || relation.starts_with("is ")))
    return {};
  return {Change::value, "the value of " + quoted_variable(name)};
}

}  // namespace stepwatch::detail
