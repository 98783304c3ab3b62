#include "system/stacks/python_reader.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "system/stacks/kernel_threads.hpp"
#include "system/stacks/python_code.hpp"
#include "system/stacks/python_frames.hpp"
#include "system/stacks/python_gil.hpp"
#include "system/stacks/python_threads.hpp"

namespace stepwatch::detail {
namespace {

constexpr int kMostWalks = 8;
constexpr int kWalksToTrustANewRoot = 3;
constexpr std::size_t kMostPythonFrames = kMostFrames - 1;  // one is left for a native call
constexpr std::size_t kOutermostFramesKept = kMostFrames / 2;
constexpr std::uint64_t kReadsUntilIdle = 32;
// A thread with no frames, as autograd's, can work without the GIL after a step's long rest.
constexpr std::uint64_t kReadsUntilIdleWithNoFrames = 1024;
constexpr std::uint64_t kReadsBetweenIdleChecks = 8;
// A thread that ran for this share of the time since its last reading is taken to be ready still.
constexpr double kBusyShare = 0.98;

bool is_stepwatchs(const CodeSite* site) { return site->code->origin == CodeOrigin::stepwatch; }
bool is_at_switch_point(const CodeSite& site) { return site.call && site.call->is_switch_point; }

}  // namespace

class PythonReader::State {
 public:
  explicit State(PythonInterpreter interpreter)
      : python_(std::move(interpreter)),
        list_(python_, memory_, kernel_id_offset().value_or(0)),
        walker_(python_, memory_),
        codes_(python_, memory_),
        gil_reader_(python_, memory_) {}

  const std::vector<PythonThread>& read(StackTable& into) {
    found_.clear();
    if (!off_reason().empty()) return found_;
    if (codes_.begin_sample()) threads_.clear();
    const std::uint64_t switches_before = std::exchange(gil_, gil_reader_.read()).switches;
    const bool has_switched = gil_.switches != switches_before;
    // A thread takes the GIL as it starts and as it ends.
    const bool is_in_doubt = std::exchange(has_lost_a_thread_, false) || threads_.empty();
    const bool is_due = ++reads_ % kReadsBetweenIdleChecks == 0 || has_switched || is_in_doubt;
    if ((is_due && list_.update(is_in_doubt)) || threads_.empty()) follow_list();
    const auto now = std::chrono::steady_clock::now();
    const auto elapsed = now - std::exchange(last_read_, now);
    for (WatchedThread& thread : threads_) {
      ++thread.reads_since_it_ran;
      if (has_switched || !is_idle(thread)) refresh(thread, elapsed);
    }
    const bool are_all_waiting = are_all_without_a_core_waiting();
    for (WatchedThread& thread : threads_) {
      if (!thread.cpu_ns) continue;
      const Activity activity = activity_of(thread, are_all_waiting);
      add({.thread = thread.state.thread,
           .stack = stack_of(thread, into),
           .activity = activity,
           .has_gil = has_gil(thread) && activity != Activity::waits_for_gil});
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
    std::uint64_t reads_since_it_ran = 0;
    SchedulerState scheduler;
    bool is_on_a_core = false;
    bool is_presumed_ready = false;
    std::vector<CodeSite*> sites;  // the outermost first
    CodeSite::Call* native_call = nullptr;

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

  [[nodiscard]] bool has_gil(const WatchedThread& thread) const {
    return gil_.is_locked && thread.state.address == gil_.last_holder;
  }

  [[nodiscard]] Activity activity_of(const WatchedThread& thread, bool waits_if_no_core) const {
    if (!thread.scheduler.is_ready) {
      return gil_reader_.contains(thread.scheduler.waits_at) ? Activity::waits_for_gil
                                                             : Activity::blocked;
    }
    if (has_gil(thread)) return Activity::holds_gil;
    const bool waits = !thread.is_on_a_core && !thread.sites.empty() &&
                       (waits_if_no_core || is_at_switch_point(*thread.sites.back()));
    return waits ? Activity::waits_for_gil : Activity::native;
  }

  // A thread that waits for the GIL wakes every few milliseconds. On a busy core it is then ready
  // for long, like one in native code, and only the GIL's count of its waiters tells them apart.
  [[nodiscard]] bool are_all_without_a_core_waiting() const {
    const auto may_wait = [this](const WatchedThread& thread) {
      return thread.cpu_ns && activity_of(thread, true) == Activity::waits_for_gil;
    };
    return std::cmp_less_equal(std::ranges::count_if(threads_, may_wait), gil_.waiters);
  }

  // While the GIL stays with another, a thread that has long been asleep cannot change its stack.
  // Its clock is then read only now and again, since each costs a system call.
  [[nodiscard]] bool is_idle(const WatchedThread& thread) const {
    const std::uint64_t reads = thread.reads_since_it_ran;
    return reads > (thread.sites.empty() ? kReadsUntilIdleWithNoFrames : kReadsUntilIdle) &&
           reads % kReadsBetweenIdleChecks != 0 && thread.cpu_ns && !thread.scheduler.is_ready &&
           thread.state.address != gil_.last_holder;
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

  void refresh(WatchedThread& thread, std::chrono::nanoseconds elapsed) {
    const std::uint32_t id = thread.state.thread;
    const std::optional<std::uint64_t> before_ns = std::exchange(thread.cpu_ns, cpu_time_ns_of(id));
    thread.is_on_a_core = false;
    if (thread.cpu_ns != before_ns) thread.reads_since_it_ran = 0;
    // In some sandboxes the clock counts whole ticks, and so can miss a short run.
    const bool has_stood_still =
        before_ns && thread.cpu_ns == before_ns && *before_ns % 1'000'000 != 0;
    if (has_stood_still && !thread.is_presumed_ready) return;

    std::optional<SchedulerState> scheduler;
    if (thread.cpu_ns && read_stack(thread)) {
      // /proc costs as much as all the rest, so it is asked only where the clock does not tell.
      thread.is_on_a_core = cpu_time_ns_of(id) > thread.cpu_ns;
      thread.is_presumed_ready = before_ns && static_cast<double>(*thread.cpu_ns - *before_ns) >
                                                  kBusyShare * static_cast<double>(elapsed.count());
      scheduler = thread.is_on_a_core || thread.is_presumed_ready ? SchedulerState{.is_ready = true}
                                                                  : scheduler_state_of(id);
    }
    if (scheduler) {
      thread.scheduler = *scheduler;
    } else {
      thread.cpu_ns.reset();
      has_lost_a_thread_ |= before_ns.has_value();
    }
  }

  // The walks follow each other within microseconds, so whatever runs longer keeps its share.
  bool read_stack(WatchedThread& thread) {
    Address new_root = 0;
    int agreeing = 0;
    for (int walks = 0; walks < kMostWalks; ++walks) {
      FrameChain* chain = walker_.walk(thread.state, thread.blocks);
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
    thread.native_call = native_call();
    const auto same = std::ranges::mismatch(sites_, thread.sites).in1 - sites_.begin();
    thread.stacks.resize(std::min<std::size_t>(thread.stacks.size(), same));
    thread.stack.reset();
    thread.sites.swap(sites_);
  }

  // A frame is also at its call for the moment that it takes to enter or leave a Python function.
  CodeSite::Call* native_call() {
    if (sites_.empty() || is_stepwatchs(sites_.back())) return nullptr;
    if (sites_.size() > 1) {
      const std::string_view entered = sites_.back()->code->function;
      for (CodeSite::Call* outer : sites_[sites_.size() - 2]->code->named_calls)
        outer->is_of_python |= outer->name == entered.substr(entered.rfind('.') + 1);
    }
    CodeSite::Call& call = codes_.call_at(*sites_.back());
    return call.name.empty() || call.is_of_python ? nullptr : &call;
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
      if (std::exchange(site->entry.table, table_) != table_) {
        site->entry.line = table.add_line({.function = site->code->function,
                                           .file = site->code->file,
                                           .line = site->line,
                                           .is_own = site->code->origin == CodeOrigin::user});
      }
      thread.stacks.push_back(stack = table.add_stack(stack, site->entry.line));
    }
    if (CodeSite::Call* call = thread.native_call) {
      if (std::exchange(call->entry.table, table_) != table_)
        call->entry.line = table.add_line({.function = call->name, .file = ""});
      stack = table.add_stack(stack, call->entry.line);
    }
    thread.stack = stack;
    return stack;
  }

  PythonInterpreter python_;
  OwnMemory memory_;
  ThreadStateList list_;
  FrameWalker walker_;
  CodeCache codes_;
  GilReader gil_reader_;
  GilState gil_;
  std::chrono::steady_clock::time_point last_read_;
  std::vector<WatchedThread> threads_;
  bool has_lost_a_thread_ = false;
  std::uint64_t reads_ = 0;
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
