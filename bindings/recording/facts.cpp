// What the framework adapters report a program's set-up with.
#include "runtime/facts.hpp"

#include <nanobind/stl/tuple.h>

#include <tuple>

#include "bindings.hpp"

namespace stepwatch::python {
namespace {

using detail::ProgramFacts;
using Count = std::uint64_t;
// Function, file and line.
using GivenLine = std::optional<std::tuple<std::string, std::string, int>>;

detail::UserLine user_line(const GivenLine& given) {
  if (!given) return std::nullopt;
  const auto& [function, file, line] = *given;
  return detail::CodeLine{
      .function = function, .file = file, .line = std::max(line, 0), .is_own = true};
}

template <class Fact>
Fact& looked_at(std::optional<Fact>& fact) {
  return fact ? *fact : fact.emplace();
}

struct Facts {
  detail::RecorderBase* recorder;

  void change(const std::function<void(ProgramFacts&)>& how) const {
    detail::change_facts(*recorder, how);
  }

  void cores(Count count, Amount quota, const std::string& id) const {
    change([&](ProgramFacts& facts) { facts.cores = {.count = count, .quota = quota, .id = id}; });
  }
  void pool(Count threads, const std::string& variable, const GivenLine& set_at) const {
    change([&](ProgramFacts& facts) { facts.pool = {threads, variable, user_line(set_at)}; });
  }
  void loader(const GivenLine& made_at, Count workers, bool is_persistent, bool is_for_evaluation,
              const GivenLine& init_function,
              const std::optional<detail::WorkerStarts>& ended) const {
    change([&](ProgramFacts& facts) {
      facts.add_loader(
          {user_line(made_at), workers, is_persistent, is_for_evaluation, user_line(init_function)},
          ended);
    });
  }
  void anomaly(Count passes, const GivenLine& set_at) const {
    change([&](ProgramFacts& facts) {
      looked_at(facts.anomaly).passes += passes;
      if (passes > 0) looked_at(facts.anomaly).set_at = user_line(set_at);
    });
  }
  void generation(Count prompt, Count uncached_tokens, double seconds, const GivenLine& set_at,
                  const GivenLine& called_at) const {
    change([&](ProgramFacts& facts) {
      facts.add_generation(prompt, uncached_tokens, seconds, user_line(set_at),
                           user_line(called_at));
    });
  }
  void prompts(Count tokens, Count padding, const GivenLine& called_at) const {
    change([&](ProgramFacts& facts) {
      detail::PromptPadding& sum = looked_at(facts.prompts);
      sum.positions += tokens + padding;
      sum.padding += padding;
      if (called_at) sum.called_at = user_line(called_at);
    });
  }
  void compilation() const {
    change([](ProgramFacts& facts) { looked_at(facts.recompilations); });
  }
  void recompilation(const std::string& function, const std::string& failed_guard,
                     const GivenLine& called_at, const GivenLine& input_from, Count count,
                     double seconds) const {
    if (!detail::has_closed_a_step(*recorder)) return;
    change([&](ProgramFacts& facts) {
      facts.add_recompilations({.function = function,
                                .called_at = user_line(called_at),
                                .input_from = user_line(input_from),
                                .count = count,
                                .seconds = seconds},
                               failed_guard);
    });
  }
  void graph_size(Count step, Count nodes, Count old_nodes, double backward_s) const {
    change(
        [&](ProgramFacts& facts) { facts.add_graph_size({step, nodes, old_nodes, backward_s}); });
  }
  void kept_graphs(Count steps) const {
    change([&](ProgramFacts& facts) { looked_at(facts.graph).kept_steps = steps; });
  }
  void graph_holder(const std::string& holder, const GivenLine& kept_at,
                    const GivenLine& backward_at) const {
    change([&](ProgramFacts& facts) {
      detail::AutogradGraph& graph = looked_at(facts.graph);
      graph.holder = holder;
      graph.kept_at = user_line(kept_at);
      graph.backward_at = user_line(backward_at);
    });
  }
  void cuda(bool has_unused_tf32, bool blocks_launches) const {
    change([&](ProgramFacts& facts) { facts.cuda = {has_unused_tf32, blocks_launches}; });
  }
  void pipeline(Count ranks, Count position, Count stages, Count micro_batches,
                bool fills_bubble) const {
    if (position >= ranks || ranks > stages || micro_batches == 0)
      throw std::invalid_argument("each rank of a pipeline needs a stage and a micro-batch");
    change([&](ProgramFacts& facts) {
      facts.pipeline = {ranks, position, stages, micro_batches, fills_bubble};
    });
  }
  void copy(Count bytes, bool is_pinned, const GivenLine& at) const {
    if (!detail::has_closed_a_step(*recorder)) return;
    change([&](ProgramFacts& facts) { facts.add_copy(bytes, is_pinned, user_line(at)); });
  }
};

}  // namespace

void bind_facts(nb::module_& module) {
  nb::class_<detail::WorkerStarts>(module, "WorkerStarts")
      .def(nb::init<Count, Count, Count, double, double, double>(), "count"_a, "new_loaders"_a,
           "batches"_a, "start_and_stop_s"_a, "first_batch_s"_a, "rest_s"_a);

  nb::class_<Facts>(module, "Facts")
      .def(nb::init<detail::RecorderBase*>(), "recorder"_a, nb::keep_alive<1, 2>())
      .def("now", [](const Facts& self) { return detail::seconds_on_clock(*self.recorder); })
      .def("cores", &Facts::cores, "count"_a, "quota"_a.none(), "id"_a)
      .def("pool", &Facts::pool, "threads"_a, "variable"_a, "set_at"_a.none())
      .def("loader", &Facts::loader, "made_at"_a.none(), "workers"_a, "is_persistent"_a,
           "is_for_evaluation"_a, "init_function"_a.none(), "ended"_a.none())
      .def("anomaly", &Facts::anomaly, "passes"_a, "set_at"_a.none())
      .def("generation", &Facts::generation, "prompt"_a, "uncached_tokens"_a, "seconds"_a,
           "set_at"_a.none(), "called_at"_a.none())
      .def("prompts", &Facts::prompts, "tokens"_a, "padding"_a, "called_at"_a.none())
      .def("compilation", &Facts::compilation)
      .def("recompilation", &Facts::recompilation, "function"_a, "failed_guard"_a,
           "called_at"_a.none(), "input_from"_a.none(), "count"_a, "seconds"_a)
      .def("graph_size", &Facts::graph_size, "step"_a, "nodes"_a, "old_nodes"_a, "backward_s"_a)
      .def("kept_graphs", &Facts::kept_graphs, "steps"_a)
      .def("graph_holder", &Facts::graph_holder, "holder"_a, "kept_at"_a.none(),
           "backward_at"_a.none())
      .def("cuda", &Facts::cuda, "has_unused_tf32"_a, "blocks_launches"_a)
      .def("pipeline", &Facts::pipeline, "ranks"_a, "position"_a, "stages"_a, "micro_batches"_a,
           "fills_bubble"_a)
      .def("copy", &Facts::copy, "bytes"_a, "is_pinned"_a, "at"_a.none());
}

}  // namespace stepwatch::python
