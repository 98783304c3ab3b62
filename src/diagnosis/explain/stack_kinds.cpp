#include "diagnosis/explain/stack_kinds.hpp"

#include <algorithm>
#include <initializer_list>
#include <span>

#include "data/stacks/hotspots.hpp"

namespace stepwatch::detail {
namespace {

using StackLines = std::span<const CodeLine* const>;
using Words = std::initializer_list<std::string_view>;

bool is_named(const CodeLine& code, Words names) {
  return std::ranges::find(names, unqualified(code)) != names.end();
}

bool is_in(const CodeLine& code, Words parts_of_paths) {
  return !code.is_own && std::ranges::any_of(parts_of_paths, [&](std::string_view part) {
    return code.file.find(part) != std::string::npos;
  });
}

bool is_torch(const CodeLine* code) { return is_in(*code, {"/torch/"}); }
bool is_module_call(const CodeLine* code) {
  return is_in(*code, {"/torch/nn/modules/module.py"}) && is_named(*code, {"_call_impl", "inner"});
}
bool is_of_futures(const CodeLine* code) { return is_in(*code, {"/concurrent/futures/"}); }
bool is_optimizer(const CodeLine* code) { return is_in(*code, {"/torch/optim/"}); }
bool is_autograd(const CodeLine* code) { return is_in(*code, {"/torch/autograd/"}); }

bool waits_for_thread(StackLines lines) {
  const CodeLine& last = *lines.back();
  const CodeLine& python = last.file.empty() && lines.size() > 1 ? *lines[lines.size() - 2] : last;
  if (python.is_own) return last.file.empty() && is_named(last, {"acquire", "get", "wait"});
  return is_in(python, {"/threading.py", "/queue.py", "/concurrent/futures/", "/selectors.py",
                        "/multiprocessing/"});
}

bool is_idle_worker(StackLines lines) {
  const auto pair =
      std::ranges::adjacent_find(lines, [](const CodeLine* outer, const CodeLine* inner) {
        return is_named(*outer, {"_worker_loop"}) && is_named(*inner, {"get"}) && !inner->is_own;
      });
  return pair != lines.end();
}

// A function of the user's that torch calls for a module or from the autograd engine, and that is
// not the pass itself. Recomputation and a custom Function are parts of the pass.
bool is_in_hook(StackLines lines) {
  const auto is_caller = [](const CodeLine* code) {
    return is_module_call(code) || is_autograd(code);
  };
  const auto caller = std::ranges::find_if(lines.rbegin(), lines.rend(), is_caller);
  const StackLines under(caller.base(), lines.end());
  const auto is_pass = [](const CodeLine* code) {
    return is_named(*code, {"forward", "backward"}) || is_in(*code, {"/torch/utils/checkpoint.py"});
  };
  if (std::ranges::any_of(under, is_pass) || std::ranges::none_of(under, &CodeLine::is_own))
    return false;
  // A module with no hooks is called from `_call_impl`, and a Function from `apply`.
  return caller != lines.rend() &&
         is_named(**caller, {"inner", "_engine_run_backward", "backward", "grad"}) &&
         unqualified(*under.front()).find("forward") == std::string_view::npos;
}

PassCode pass_code_of(StackLines lines, bool is_autograd_thread) {
  const auto own = std::ranges::find_if(lines.rbegin(), lines.rend(), &CodeLine::is_own);
  const StackLines outer(lines.begin(), own.base());
  const StackLines under(own.base(), lines.end());
  const bool in_pass = is_autograd_thread || std::ranges::any_of(outer, is_module_call) ||
                       std::ranges::any_of(outer, is_autograd) ||
                       std::ranges::any_of(outer, is_optimizer);
  if (!in_pass || outer.empty() || std::ranges::any_of(under, is_module_call))
    return PassCode::none;
  if (!under.empty() && is_in_stepwatch(*under.front())) return PassCode::none;
  if (is_in_hook(lines)) return PassCode::hook;
  if (std::ranges::any_of(under, is_torch)) return PassCode::none;
  // Any other package may be one that calls torch's operators, as einops does.
  const auto is_apart_from_torch = [](const CodeLine* code) {
    const bool is_standard = !code->file.empty() && !is_in(*code, {"-packages/"});
    return is_standard || is_in(*code, {"/numpy/", "/scipy/", "/sklearn/", "/pandas/", "/PIL/",
                                        "/matplotlib/", "/tensorboard", "/wandb/"});
  };
  return std::ranges::any_of(under, is_apart_from_torch) ? PassCode::library : PassCode::python;
}

}  // namespace

const StackKind& StackKinds::of(const ThreadStack& thread) {
  std::optional<StackKind>& kind = kinds_.at(thread.stack);
  if (kind) return *kind;
  const std::vector<const CodeLine*> lines = table_.lines_of(thread.stack);
  if (lines.empty()) return kind.emplace();
  const auto takes_batch = [](const CodeLine* code) {
    return is_in(*code, {"/dataloader.py"}) && is_named(*code, {"_get_data", "_try_get_data"});
  };
  return kind.emplace(
      StackKind{.has_own_code = std::ranges::any_of(lines, &CodeLine::is_own),
                .waits_for_loader = std::ranges::any_of(lines, takes_batch),
                .waits_for_thread = waits_for_thread(lines),
                .is_of_futures = std::ranges::any_of(lines, is_of_futures),
                .is_idle_worker = is_idle_worker(lines),
                .pass_code = pass_code_of(lines, thread.role == ThreadRole::autograd)});
}

bool StackKinds::is_idle(const ThreadStack& thread) {
  if (thread.stack == kEmptyStack) return true;
  if (thread.role == ThreadRole::worker) return of(thread).is_idle_worker;
  return thread.activity == Activity::blocked && of(thread).waits_for_thread;
}

}  // namespace stepwatch::detail
