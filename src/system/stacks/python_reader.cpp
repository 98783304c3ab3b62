#include "system/stacks/python_reader.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "system/stacks/kernel_threads.hpp"
#include "system/stacks/python_code.hpp"
#include "system/stacks/python_frames.hpp"
#include "system/stacks/python_threads.hpp"

namespace stepwatch::detail {
namespace {

constexpr int kMostWalks = 8;
constexpr int kWalksToTrustANewRoot = 3;
constexpr std::size_t kMostPythonFrames = kMostFrames - 1;  // one is left for a native call
constexpr std::size_t kOutermostFramesKept = kMostFrames / 2;

bool is_stepwatchs(const CodeSite* site) { return site->code->origin == CodeOrigin::stepwatch; }

}  // namespace

class PythonReader::State {
 public:
  explicit State(PythonInterpreter interpreter)
      : python_(std::move(interpreter)),
        list_(python_, memory_, kernel_id_offset().value_or(0)),
        walker_(python_, memory_),
        codes_(python_, memory_) {}

  const std::vector<PythonThread>& read(StackTable& into) {
    found_.clear();
    if (!off_reason().empty()) return found_;
    if (codes_.begin_sample()) threads_.clear();
    if (list_.update(std::exchange(has_lost_a_thread_, false)) || threads_.empty()) follow_list();
    const Address holder = gil_holder();
    for (WatchedThread& thread : threads_) {
      if (!refresh(thread)) continue;
      const Activity activity = activity_of(thread, holder);
      add({.thread = thread.state.thread,
           .stack = stack_of(thread, into),
           .activity = activity,
           .has_gil = thread.state.address == holder && activity != Activity::waits_for_gil});
    }
    if (!off_reason().empty()) found_.clear();
    return found_;
  }

  void forget_table() {
    ++table_;
    for (WatchedThread& thread : threads_) {
      thread.stacks.clear();
      thread.stack.reset();
    }
  }

  [[nodiscard]] const std::string& off_reason() const {
    return python_.off_reason.empty() ? memory_.refusal() : python_.off_reason;
  }

 private:
  // A thread's last reading, which stays true until the thread runs again.
  struct WatchedThread {
    PythonThreadState state;
    std::optional<std::uint64_t> cpu_ns;  // absent if there is no such reading
    SchedulerState scheduler;
    std::vector<CodeSite*> sites;  // the outermost first
    std::string native_call;

    // The stack at each site, as far as that is known, and then the whole.
    std::vector<StackId> stacks;
    std::optional<StackId> stack;

    Address root = 0;
    std::vector<Address> blocks;
  };

  void follow_list() {
    std::vector<WatchedThread> threads(list_.states().size());
    auto next = threads.begin();
    for (const PythonThreadState& state : list_.states()) {
      const auto known = std::ranges::find(threads_, state, &WatchedThread::state);
      if (known != threads_.end()) *next = std::move(*known);
      (next++)->state = state;
    }
    threads_ = std::move(threads);
  }

  Address gil_holder() {
    const PythonInterpreter::Gil& gil = python_.gil;
    const std::string bytes = memory_.bytes({gil.address, gil.size}).value_or("");
    return value_at<int>(bytes, gil.locked) == 1 ? value_at<Address>(bytes, gil.holder) : 0;
  }

  [[nodiscard]] Activity activity_of(const WatchedThread& thread, Address holder) const {
    if (thread.scheduler.is_ready)
      return thread.state.address == holder ? Activity::holds_gil : Activity::native;
    const bool is_at_gil = thread.scheduler.waits_at - python_.gil.address < python_.gil.size;
    return is_at_gil ? Activity::waits_for_gil : Activity::blocked;
  }

  // Of a thread's several states, the one in use has frames.
  void add(const PythonThread& thread) {
    const auto same = std::ranges::find(found_, thread.thread, &PythonThread::thread);
    if (same == found_.end()) {
      found_.push_back(thread);
    } else if (thread.has_gil || (same->stack == kEmptyStack && !same->has_gil)) {
      *same = thread;
    }
  }

  bool refresh(WatchedThread& thread) {
    const std::uint32_t id = thread.state.thread;
    const std::optional<std::uint64_t> cpu_ns = cpu_time_ns_of(id);
    if (cpu_ns && cpu_ns == thread.cpu_ns) return true;
    const bool was_read = std::exchange(thread.cpu_ns, std::nullopt).has_value();
    std::optional<SchedulerState> scheduler;
    if (cpu_ns && read_stack(thread)) {
      // A clock that moves shows a thread on a core, for far less than /proc costs.
      const bool is_on_a_core = cpu_time_ns_of(id) > cpu_ns;
      scheduler = is_on_a_core ? SchedulerState{.is_ready = true} : scheduler_state_of(id);
    }
    if (!scheduler) {
      has_lost_a_thread_ |= was_read;
      return false;
    }
    thread.scheduler = *scheduler;
    thread.cpu_ns = cpu_ns;
    return true;
  }

  // The walks follow each other within microseconds, so whatever runs longer keeps its share.
  bool read_stack(WatchedThread& thread) {
    Address new_root = 0;
    int agreeing = 0;
    for (int walks = 0; walks < kMostWalks; ++walks) {
      FrameChain* chain = walker_.walk(thread.state.address, thread.blocks);
      if (chain == nullptr) continue;
      if (chain->root != thread.root) {
        agreeing = std::exchange(new_root, chain->root) == chain->root ? agreeing + 1 : 1;
        if (agreeing < kWalksToTrustANewRoot) continue;
      }
      std::vector<PythonFrame>& frames = chain->frames;
      if (frames.size() > kMostPythonFrames) {
        frames.erase(frames.begin() + (kMostPythonFrames - kOutermostFramesKept),
                     frames.end() - kOutermostFramesKept);
      }
      if (!codes_.find_sites(frames, sites_)) continue;
      thread.root = chain->root;
      take_sites(thread);
      return true;
    }
    return false;
  }

  void take_sites(WatchedThread& thread) {
    leave_out_wrappers();
    const bool may_call = !sites_.empty() && !is_stepwatchs(sites_.back());
    thread.native_call = may_call ? codes_.call_at(*sites_.back()).name : "";
    const auto same = std::ranges::mismatch(sites_, thread.sites).in1 - sites_.begin();
    thread.stacks.resize(std::min<std::size_t>(thread.stacks.size(), same));
    thread.stack.reset();
    thread.sites.swap(sites_);
  }

  // Of each run of stepwatch's frames, the last stays if the time is stepwatch's own.
  void leave_out_wrappers() {
    std::size_t kept = 0;
    for (auto site = sites_.begin(); site != sites_.end(); ++site) {
      const std::span<CodeSite* const> inner(site + 1, sites_.end());
      if (!is_stepwatchs(*site) || is_at_own_work(**site, inner)) sites_[kept++] = *site;
    }
    sites_.resize(kept);
  }

  bool is_at_own_work(CodeSite& site, std::span<CodeSite* const> inner) {
    static constexpr std::array<std::string_view, 4> kPassingOn{"next", "iter", "anext",
                                                                "exec_module"};
    if (!inner.empty() && is_stepwatchs(inner.front())) return false;
    const CodeSite::Call& call = codes_.call_at(site);
    return !call.unpacks_arguments && std::ranges::count(kPassingOn, call.name) == 0 &&
           std::ranges::none_of(
               inner, [](const CodeSite* each) { return each->code->origin == CodeOrigin::user; });
  }

  StackId stack_of(WatchedThread& thread, StackTable& table) const {
    if (thread.stack) return *thread.stack;
    StackId stack = thread.stacks.empty() ? kEmptyStack : thread.stacks.back();
    for (CodeSite* site : std::span(thread.sites).subspan(thread.stacks.size())) {
      if (std::exchange(site->table, table_) != table_) {
        site->line_id = table.add_line({.function = site->code->function,
                                        .file = site->code->file,
                                        .line = site->line,
                                        .is_own = site->code->origin == CodeOrigin::user});
      }
      thread.stacks.push_back(stack = table.add_stack(stack, site->line_id));
    }
    if (!thread.native_call.empty())
      stack = table.add_stack(stack, table.add_line({.function = thread.native_call, .file = ""}));
    thread.stack = stack;
    return stack;
  }

  PythonInterpreter python_;
  OwnMemory memory_;
  ThreadStateList list_;
  FrameWalker walker_;
  CodeCache codes_;
  std::vector<WatchedThread> threads_;
  bool has_lost_a_thread_ = false;
  std::uint64_t table_ = 1;
  std::vector<CodeSite*> sites_;
  std::vector<PythonThread> found_;
};

PythonReader::PythonReader(const PythonInterpreter& interpreter)
    : state_(std::make_unique<State>(interpreter)) {}
PythonReader::~PythonReader() = default;

const std::vector<PythonThread>& PythonReader::read(StackTable& into) { return state_->read(into); }
void PythonReader::forget_table() { state_->forget_table(); }
const std::string& PythonReader::off_reason() const { return state_->off_reason(); }

}  // namespace stepwatch::detail
