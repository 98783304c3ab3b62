#include "runtime/torch_collectives.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>
#include <memory>
#include <utility>

#include "base/background_thread.hpp"
#include "base/lists.hpp"
#include "base/shared_library.hpp"
#include "base/sums.hpp"
#include "runtime/stacks/sampling_timer.hpp"
#include "torch_dumps/flight_record.hpp"

namespace stepwatch::detail {
namespace {

// While a job goes on, entries are read for one part in so many of the time. Counts always are.
constexpr double kPausePerCost = 1000;
constexpr double kPausePerCostIfStuck = 100;
constexpr std::uint64_t kLongStillNs = 5'000'000'000;
constexpr Seconds kLongestUsualDump{0.2};
constexpr std::uint64_t kStillBeforeAskingDeviceNs = 900'000'000;

// With stacks, a dump would take the GIL.
using Dump = std::function<std::string(bool with_entries)>;

// A dump uses static objects of torch's, which an exit destroys while the run is still being saved.
std::atomic<bool> is_torch_exiting{false};

class RecorderOfTorch {
 public:
  RecorderOfTorch(std::string backend, Dump dump, bool asks_device)
      : record_(std::move(backend), asks_device),
        dump_(std::move(dump)),
        asks_device_(asks_device) {}

  // Nothing without news, and else whether its counts have moved.
  std::optional<bool> look(const CollectiveLog::Moment& moment) {
    std::string counts = dump_(false);
    const bool has_moved = counts != counts_;
    if (has_moved) {
      counts_ = std::move(counts);
      moved_ns_ = moment.now_ns;
      has_entries_ = false;
      record_.read(counts_);
    }
    const bool has_news =
        !has_entries_ && (asks_device_ ? take_entries_later(moment) : take_entries(moment));
    was_stuck_ = moment.seems_stuck;
    return has_moved || has_news ? std::optional(has_moved) : std::nullopt;
  }

  [[nodiscard]] const FlightRecord* record() const { return &record_; }

 private:
  bool take_entries(const CollectiveLog::Moment& moment) {
    // A long evaluation seems stuck throughout, but its counts keep moving.
    const bool may_hang = (moment.seems_stuck && (!was_stuck_ || moved_ns_ != moment.now_ns)) ||
                          moment.now_ns > moved_ns_ + kLongStillNs;
    const bool has_new_group =
        std::exchange(named_groups_, record_.counted_groups()) != record_.counted_groups();
    const bool is_due = moment.now_ns >= (may_hang ? due_if_stuck_ns_ : due_ns_);
    if (!is_due && !has_new_group && !moment.is_last) return false;
    const Seconds before = thread_cpu_time();
    record_.read(dump_(true));
    const Seconds cost = thread_cpu_time() - before;
    due_ns_ = moment.now_ns + to_ns(kPausePerCost * cost);
    // A few may come in a row, as while the ranks of a pipeline come to a halt.
    const std::uint64_t share_ns = to_ns(kPausePerCostIfStuck * cost);
    if (may_hang) spent_until_ns_ = std::max(spent_until_ns_, moment.now_ns) + share_ns;
    due_if_stuck_ns_ = minus_or_zero(spent_until_ns_, 3 * share_ns);
    has_entries_ = true;
    return true;
  }

  // This dump polls the events of what is unfinished. That could break a graph capture while the
  // job runs, and may never return once it hangs, so it waits for a hang and gets its own thread.
  bool take_entries_later(const CollectiveLog::Moment& moment) {
    const std::uint64_t wait_ns = moment.seems_stuck ? kStillBeforeAskingDeviceNs : kLongStillNs;
    Seconds patience{0};
    if (!later_.valid()) {
      if (moment.is_last || moment.now_ns < moved_ns_ + wait_ns) return false;
      const auto task = std::make_shared<std::packaged_task<std::string()>>(
          [dump = dump_] { return dump(true); });
      later_ = task->get_future();
      asked_ns_ = moment.now_ns;
      start_background_thread("stepwatch-nccl", [task] { (*task)(); });
      patience = kLongestUsualDump;
    }
    if (later_.wait_for(patience) != std::future_status::ready) return false;
    const std::string dump = later_.get();
    has_entries_ = asked_ns_ > moved_ns_;
    if (has_entries_) record_.read(dump);
    return has_entries_;
  }

  FlightRecord record_;
  Dump dump_;
  bool asks_device_;
  std::string counts_;
  std::uint64_t moved_ns_ = 0;
  bool has_entries_ = false;  // as of these counts
  bool was_stuck_ = false;
  std::size_t named_groups_ = 0;
  std::uint64_t due_ns_ = 0;
  std::uint64_t spent_until_ns_ = 0;
  std::uint64_t due_if_stuck_ns_ = 0;
  std::future<std::string> later_;
  std::uint64_t asked_ns_ = 0;
};

// The names say which std::string a function returns, so a torch with another has none of them.
Dump find_dump(std::string_view library_name, const char* symbol) {
  std::string (*dump)(bool entries, bool stacks, bool only_unfinished) = nullptr;
  const std::optional<SharedLibrary> library = SharedLibrary::if_loaded(library_name);
  if (!library || !library->find(symbol, dump)) return nullptr;
  return [dump](bool with_entries) { return dump(with_entries, false, false); };
}

// Newer versions of torch have a recorder for each backend, and older ones only one for gloo.
Dump find_dump_of_backend(const std::string& backend) {
  std::string (*dump)(bool entries, bool stacks, bool only_unfinished, const std::string&) =
      nullptr;
  const std::optional<SharedLibrary> library = SharedLibrary::if_loaded("libtorch_cpu.");
  if (library &&
      library->find(
          "_ZN4c10d13dump_fr_traceEbbbRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
          dump))
    return [=](bool with_entries) { return dump(with_entries, false, false, backend); };
  return backend == "gloo" ? find_dump("libtorch_cpu.", "_ZN4c10d13dump_fr_traceB5cxx11Ebbb")
                           : nullptr;
}

// The older backend for NCCL has a recorder of its own, which holds CUDA's events. ROCm's is left
// alone: there each dump also asks every communicator for its state, which can hang, and logs that.
Dump find_dump_of_nccl() {
  return find_dump("libtorch_cuda.", "_ZN4c10d15dump_nccl_traceB5cxx11Ebbb");
}

}  // namespace

CollectiveLog::Source source_of_torch(const std::vector<std::string>& backends) {
#if !defined(_GLIBCXX_USE_CXX11_ABI) || !_GLIBCXX_USE_CXX11_ABI
  return nullptr;
#endif
  const auto recorders = std::make_shared<std::vector<RecorderOfTorch>>();
  for (const std::string& backend : backends) {
    if (Dump dump = find_dump_of_backend(backend))
      recorders->emplace_back(backend, std::move(dump), false);
    if (Dump dump = backend == "nccl" ? find_dump_of_nccl() : nullptr)
      recorders->emplace_back(backend, std::move(dump), true);
  }
  static const bool knows_of_exit = std::atexit([] { is_torch_exiting.store(true); }) == 0;
  if (recorders->empty() || !knows_of_exit) return nullptr;

  return [recorders](const CollectiveLog::Moment& moment) -> std::optional<CollectiveLog::News> {
    std::optional<bool> has_moved;
    for (RecorderOfTorch& recorder : *recorders) {
      if (!is_torch_exiting.load()) has_moved = std::max(has_moved, recorder.look(moment));
    }
    if (!has_moved) return std::nullopt;
    return CollectiveLog::News{
        .groups = FlightRecord::groups_of(to_vector(*recorders, &RecorderOfTorch::record)),
        .has_moved = *has_moved};
  };
}

}  // namespace stepwatch::detail
