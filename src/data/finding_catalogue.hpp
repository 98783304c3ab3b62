// Every finding that stepwatch can give. docs/reference/findings.md lists them, and a test holds it
// to this.
#pragma once

#include <stepwatch/detail/api.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <stepwatch/finding.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::detail {

// What a finding says of the run's figures. A comparison repeats both, and an export the first.
enum class FiguresAre : std::uint8_t { sound, partial, untypical };

struct FindingKind {
  const char* name = "";
  const char* title = "";  // of a page whose most urgent finding it is
  FiguresAre figures = FiguresAre::sound;
  const char* passes_if = "";  // for a check on the measurement
};

struct FindingType {
  FindingKind kind;
  const char* cause = "";
  Severity severity = Severity::warning;
  std::string_view advice;  // "{}" is a blank, filled in from the case
  // For a stall that is over, spikes that cost little, or a check of what was recorded
  // automatically.
  Severity mild_severity = severity;
  // For a program that has no sections of its own, where `advice` would have it add or change some.
  std::string_view automatic_advice{};
};

// The table, with a member for each row. Within one severity, the most urgent come first:
//
//   Row name{{kind[, the page's title]}, cause, severity, advice};
struct FindingCatalogue {
  using enum Severity;
  using enum FiguresAre;
  using Kind = FindingKind;
  using Row = FindingType;

  Row all_clear{{"all_clear"}, "", info, ""};
  Row device_bound{all_clear.kind, "device", info,
                   "To go faster, give the device less to do: use lower precision, or fuse kernels "
                   "with torch.compile."};

  // Only in `top`.
  Row died{{"died"}, "", error, "See the job's log."};
  Row silent{{"silent"},
             "",
             error,
             "See the job's log. If the job is healthy, have it flush its run file more often."};

  static constexpr Kind kStall{"stall", "The job stalled", untypical};
  Row stall{kStall, "", error, "Use py-spy dump or gdb to see where the process is stuck.",
            warning};
  Row past_stall{kStall, "", warning,
                 "Look at what that code waits for: a lock, storage or the network."};
  Row busy_stall{kStall, "", error,
                 "That code is running, so look for a loop that does not end or an input that is "
                 "far larger than usual.",
                 warning};
  Row stopped_process{kStall, "stopped", error,
                      "Look for a stop signal, a debugger or a paused machine.", warning};
  Row failed_rendezvous{
      kStall, "", error,
      "Check that every rank has started, and can reach MASTER_ADDR and MASTER_PORT.", warning};
  Row lost_rank{kStall, "died", error, "See the log of {}.", warning};
  Row all_ranks_wait{kStall, "", error,
                     "Check the network, and check that all ranks call the same collectives.",
                     warning};
  Row waiting_rank{kStall, "", error,
                   "Run stepwatch report on the files of all ranks to see which rank is the cause.",
                   warning};
  // From the ranks' collectives.
  Row stuck_rank{kStall, "own_code", error,
                 "Use py-spy dump to see what runs on {} after the last collective.", warning};
  Row blocked_rank{kStall, "own_code", error, past_stall.advice, warning};
  Row busy_rank{kStall, "own_code", error, busy_stall.advice, warning};
  Row rank_out_of_data{kStall, "out_of_data", error,
                       "Give every rank the same number of batches, as DistributedSampler does, or "
                       "put the loop inside DDP's join().",
                       warning};
  Row mismatched_collectives{kStall, "mismatch", error,
                             "Every rank of a group must call the same collectives in the same "
                             "order. Look for a branch that depends on the rank or on its data.",
                             warning};
  Row skipped_step{kStall, "mismatch", error,
                   "Let all ranks skip a batch together: all-reduce the decision first.", warning};
  Row hung_device{kStall, "device", error,
                  "See the log of {}, and look for a GPU error in that host's kernel log (dmesg).",
                  warning};
  Row hung_network{kStall, "network", error,
                   "Check the network between those ranks, and then their GPUs. NCCL_DEBUG=INFO "
                   "shows the links in use.",
                   warning};
  Row hung_without_file{kStall, "no_file", error,
                        "Copy every host's files into one folder. If there is still no file from "
                        "{}, look for a crash in the log there.",
                        warning};

  // Where a section or a sensor accounts for one of these, the advice is that for it instead.
  static constexpr Kind kSlowdown{"slowdown", "Steps slowed down", untypical};
  Row sudden_slowdown{kSlowdown, "sudden", warning,
                      "Check what else began on the host at that step."};
  Row creeping_slowdown{kSlowdown, "creeping", warning, sudden_slowdown.advice};
  Row device_slowdown{
      kSlowdown, "sudden", warning,
      "Check the device's clock and temperature, and whether another process uses it."};
  Row section_slowdown{kSlowdown, "sudden",
                       warning,   "Compare {} in a slow step and a normal one, or time its parts.",
                       warning,   "Compare {} in a slow step and a normal one."};
  Row slower_code{kSlowdown, "sudden", warning,
                  "Find what makes that code take longer in those steps, or run it less often."};
  // With profiles of the operators. A straggler may get their advice too.
  Row more_work{kSlowdown, "sudden", warning,
                "If that is not intended, find the input or the tensor that has grown."};
  Row more_calls{kSlowdown, "sudden", warning,
                 "Find what calls {} more often, such as a loop over a list that grows or a branch "
                 "that is now taken."};
  Row larger_shapes{kSlowdown, "sudden", warning,
                    "Find why {} gets larger tensors, such as longer sequences, more padding or a "
                    "buffer that grows."};
  Row slower_operator{kSlowdown, "sudden", warning,
                      "Check the values that {} gets: denormal numbers are slow on a CPU, and "
                      "torch.set_flush_denormal(True) avoids them. Then check their dtype and "
                      "layout, and the precision of matrix multiplications."};
  Row slower_kernel{kSlowdown, "sudden", warning,
                    "Check the dtype, layout and alignment of the tensors that {} gets, and the "
                    "device's clock."};
  Row unfused_attention{kSlowdown, "sudden", warning,
                        "Find what keeps the fused kernel from being used: a mask, the dtype, "
                        "dropout, the head size, output_attentions or sdpa_kernel."};
  static constexpr Kind kStraggler{"straggler", "Ranks wait for a straggler", untypical};
  Row straggler{kStraggler, "", warning,
                "Check that rank's device and host, or move the rank to another device."};
  Row slower_rank{kStraggler, "slower", warning, straggler.advice};
  Row extra_task{kStraggler, "", warning,
                 "Look at what that rank does in {} and the others do not. Do that less often or "
                 "in the background, or share it among the ranks."};
  Row overloaded_rank{kStraggler, "more_work", warning,
                      "Balance the batches, for example by sorting or packing sequences."};
  Row slow_host{kStraggler, "host", warning,
                "Check the host's cooling and power limits, other programs on it, and the cores "
                "that its ranks are bound to. If that shows nothing, run without that host."};
  Row heavy_stage{kStraggler, "stage", warning,
                  "Move layers from that stage to the others. The first and the last stage also "
                  "run the embedding and the loss, so they need fewer layers. If the stage has no "
                  "more work than the others, look at its hardware."};
  Row slow_group{kStraggler, "group", warning,
                 "Find what these ranks share. If they are a pipeline stage, move layers from it "
                 "to the others. If they share a host or a rack, check its cooling and power."};
  Row uneven_work{kStraggler, "uneven_work", warning,
                  "Give all ranks equal work in each step: pack sequences, or sort them by length "
                  "so that the batches of one step are alike."};
  Row uneven_gc{kStraggler, "gc", warning,
                "Call gc.disable(), and then gc.collect() at the same steps on every rank, so "
                "that the ranks pause together."};
  Row varying_straggler{
      kStraggler, "varying", warning,
      "Balance the batches of each step, for example by sorting or packing sequences. Attention "
      "costs the square of a sequence's length, so equal numbers of tokens are not enough. If the "
      "batches are alike, look for other programs on the hosts."};
  Row varying_input{kStraggler, "varying", warning,
                    "Prefetch more batches, so that one slow batch holds nobody up, and look for "
                    "samples that are slow to read."};
  Row varying_pause{kStraggler, "varying", warning,
                    "Find what makes {} slow in only some steps. Move that work to the background, "
                    "or have all ranks do it at the same steps."};
  Row also_heavier_ranks{kStraggler, "varying", warning,
                         "Then move layers or other work off the ranks that always take longer."};
  static constexpr Kind kMemoryGrowth{"memory_growth", "Memory keeps growing"};
  Row host_memory_growth{kMemoryGrowth, "host", warning,
                         "Look for a list or cache that keeps growing, such as one of losses kept "
                         "without .item(). Even small CPU tensors that are kept from each step can "
                         "fragment the heap, so keep them with .tolist()."};
  Row device_memory_growth{kMemoryGrowth, "device", warning,
                           "Look for a list or cache that keeps growing, such as one of losses "
                           "kept without .item()."};
  static constexpr Kind kSlowRequests{"slow_requests", "Some requests were slow"};
  Row queued_requests{
      kSlowRequests, "queue", warning,
      "Serve more requests at once, with a larger batch or KV cache, or add replicas.", info};
  Row long_prompt{kSlowRequests, "long_prompt", warning,
                  "Use prefix caching if prompts share a prefix, or limit their length.", info};
  Row other_prefills{kSlowRequests, "other_prefills", warning,
                     "If you make the batches yourself, put fewer long prompts in each. In a "
                     "server, use chunked prefill with fewer tokens in a step, or run prefill and "
                     "decode on separate devices.",
                     info};
  Row paused_requests{kSlowRequests, "pause", warning,
                      "Look for what stops the process: garbage collection, a stop signal, "
                      "swapping, a CPU quota, or a blocking call in the engine's loop.",
                      info};
  Row requests_in_gc{kSlowRequests, "gc", warning,
                     "Call gc.freeze() once the model is loaded, or collect while the server is "
                     "idle.",
                     info};
  Row requests_in_compilation{
      kSlowRequests, "compilation", warning,
      "Pad inputs to a few fixed sizes, and run each size once before serving.", info};
  Row slow_decode{kSlowRequests, "slow_decode", warning,
                  "Check the batch size and the context lengths at that time, and whether requests "
                  "are preempted.",
                  info};
  Row unexplained_requests{kSlowRequests, "unexplained", warning,
                           "Check whether requests are preempted or wait for their clients. To see "
                           "more, call start() and give each step its prefill and decode tokens.",
                           info};
  Row cancelled_requests{kSlowRequests, "cancelled", warning,
                         "The latencies leave cancelled requests out. Check for timeouts, errors "
                         "and requests that are turned away."};
  Row wait_before_generation{
      kSlowRequests, "before_generate", warning,
      "If the handler waits for a lock, batch the waiting requests, as continuous batching does. "
      "To include that time in the latencies, wrap the handler in a Request of your own."};
  Row first_requests{kSlowRequests, "warmup", info,
                     "Warm the engine up with a request or two before serving."};
  Row long_output{kSlowRequests, "long_output", info, ""};
  static constexpr Kind kSpike{"spike", "Some steps spiked"};
  Row periodic_spikes{kSpike, "periodic", warning, "Look for what else runs on the host.", info};
  Row periodic_input_spikes{
      kSpike, "periodic", warning,
      "If each spike is an epoch's first batch, keep the loader's workers with "
      "persistent_workers=True. Otherwise add prefetching, and check the storage.",
      info};
  Row irregular_spikes{kSpike, "irregular", warning, periodic_spikes.advice, info};
  Row compilation_spikes{kSpike, "irregular", info,
                         "Find what recompiles with TORCH_LOGS=recompiles."};

  // Where another finding stands for the same loss, that one is given the advice instead.
  static constexpr Kind kPitfall{"pitfall", "A known pitfall slows the job"};
  Row too_many_threads{kPitfall, "threads", warning,
                       "Call torch.set_num_threads({}), or set OMP_NUM_THREADS to that number."};
  Row too_few_cores{kPitfall, "threads", warning,
                    "Give the job more cores, or run fewer ranks and loader workers."};
  Row anomaly_detection{kPitfall, "anomaly_detection", warning,
                        "Turn it off, with torch.autograd.set_detect_anomaly(False) or by removing "
                        "detect_anomaly."};
  Row growing_graph{kPitfall, "growing_graph", warning,
                    "Call .detach() on the state that one step passes to the next, and remove "
                    "retain_graph=True."};
  Row kept_graphs{kPitfall, "growing_graph", warning,
                  "Keep loss.detach() or loss.item(), and not the tensor itself."};
  Row no_cache{kPitfall, "no_cache", warning, "Set use_cache=True, or pass that to generate."};
  Row padded_prompts{kPitfall, "padded_prompts", warning,
                     "Sort the prompts by length before you batch them, and pad each batch only to "
                     "its longest prompt."};
  Row worker_restarts{kPitfall, "worker_restarts", warning,
                      "Keep the workers alive with persistent_workers=True."};
  Row new_loaders{kPitfall, "worker_restarts", warning,
                  "Make the loader once, with persistent_workers=True."};
  Row recompiled_shapes{kPitfall, "recompilation", warning,
                        "Pad inputs to a few fixed sizes (buckets), or compile with dynamic=True."};
  Row recompiled_values{kPitfall, "recompilation", warning,
                        "Keep that value in a tensor, or use it only outside the compiled code."};
  Row recompilation{kPitfall, "recompilation", warning,
                    "Keep what changed the same from call to call. TORCH_LOGS=recompiles shows "
                    "each guard that fails."};
  Row tf32_off{kPitfall, "tf32_off", warning,
               "If lower precision is acceptable, call "
               "torch.set_float32_matmul_precision(\"high\") or use bf16 autocast."};
  Row blocking_launches{kPitfall, "blocking_launches", warning,
                        "Unset CUDA_LAUNCH_BLOCKING, which is for debugging."};
  Row unpinned_copies{kPitfall, "unpinned_copies", warning,
                      "Give the loader pin_memory=True, and copy with non_blocking=True."};

  static constexpr Kind kBottleneck{"bottleneck", "A bottleneck limits the steps"};
  Row input{kBottleneck, "input", warning,
            "Add loader workers or prefetching, and check the storage that they read."};
  Row no_workers{kBottleneck, "input", warning,
                 "Set num_workers in the DataLoader, or make the loading cheaper."};
  Row input_on_free_cores{kBottleneck, "input", warning,
                          "Make that code cheaper, or do its work once beforehand. More loader "
                          "workers would help too, as {} free."};
  Row input_on_full_cores{kBottleneck, "input", warning,
                          "The job has no free core, so make the loading cheaper, preprocess the "
                          "data once beforehand, or give the job more cores."};
  Row waiting_input{kBottleneck, "input", warning,
                    "The loading mostly waits, probably for storage or the network, and uses "
                    "little CPU. Cache what it reads, or {}."};
  Row idle_workers{kBottleneck, "input", warning,
                   "The workers are not the limit. Have them return fewer and larger tensors, and "
                   "move the loop's own processing of each batch into the workers."};
  Row uneven_workers{kBottleneck, "input", warning,
                     "A few slow batches hold up the rest. Make that code cheaper for the slow "
                     "batches, or raise prefetch_factor."};
  Row inline_input{kBottleneck, "input", warning,
                   "The model waits meanwhile. Do that work in a DataLoader's workers, for larger "
                   "batches at a time, or once beforehand."};
  Row copies{kBottleneck, "input", warning,
             "Copy from pinned memory with non_blocking=True, on a separate stream, or copy less, "
             "for example by converting the dtype on the device."};
  Row gc{kBottleneck, "gc", warning,
         "Call gc.freeze() after set-up, or collect at the same steps on every rank."};
  Row explicit_gc{kBottleneck, "gc", warning, "Call gc.collect() less often, or not at all."};
  Row garbage{kBottleneck, "gc", warning,
              "That code triggers the collections by creating many small objects. Create fewer, "
              "for example with one tensor operation in place of a loop over a tensor. gc.freeze() "
              "after set-up makes each collection shorter."};
  Row gil{kBottleneck, "gil", warning,
          "Move that thread's work to another process, make it cheaper, or do it in code that "
          "releases the GIL."};
  Row pass_code{kBottleneck, "own_code", warning,
                "Run that code less often, or take it out of the forward and backward passes. If "
                "the model needs it, write it with torch's operators."};
  Row communication{
      kBottleneck, "communication", warning,
      "Check the network, or synchronize gradients less often with gradient accumulation."};
  Row pipeline_bubble{kBottleneck, "pipeline_bubble", warning,
                      "Use more micro-batches{}, fewer pipeline stages, or an interleaved or "
                      "zero-bubble schedule."};
  Row pipeline_waits{kBottleneck, "communication", warning,
                     "Check that the pipeline's stages take equally long, and move layers between "
                     "them if not. Then check the network."};
  Row uneven_ranks{kBottleneck, "communication", warning,
                   "A faster network would not help. Gradient accumulation evens the ranks out, "
                   "and so does giving each rank its own cores and batches of equal size."};
  Row wait_of_all_ranks{kBottleneck, "communication", warning,
                        "In a pipeline, use more micro-batches. Otherwise check the network, or "
                        "synchronize gradients less often with gradient accumulation."};
  Row wait_in_pipeline{kBottleneck, "communication", warning,
                       "A pipeline's ranks wait while it fills and drains. Use more micro-batches, "
                       "fewer stages, or an interleaved schedule."};
  Row wait_for_straggler{kBottleneck, "communication", warning,
                         "Start with the straggler, rank {}."};
  Row evaluation{kBottleneck, "evaluation", warning,
                 "Evaluate less often or on fewer samples, or make the evaluation's code cheaper."};
  Row checkpoints{kBottleneck, "checkpoints", warning, "Save less often, or asynchronously."};
  Row between_steps{
      kBottleneck,
      "between_steps",
      warning,
      "Put sections around what runs there, and do it less often or in the background.",
      warning,
      "Do what runs there less often, or in the background."};
  Row rollouts{
      kBottleneck, "rollouts", warning,
      "Run more environments or prompts in a batch, or collect rollouts while the model trains."};
  Row model{kBottleneck, "model", warning,
            "Start with that model: run it less often, for example by caching its outputs, or make "
            "it cheaper with larger batches, lower precision or torch.compile."};
  Row sampling{kBottleneck, "sampling", warning,
               "Look at the logits processors, the stopping criteria and the streamer. Make them "
               "cheaper, or move blocking calls to another thread."};
  Row padding{kBottleneck, "padding", warning,
              "Pack sequences, or batch sequences of similar length together."};
  Row unattributed{kBottleneck,
                   "unattributed",
                   warning,
                   "Put sections around the rest of the step.",
                   warning,
                   "Look at the loop's code outside the model's passes, and make it cheaper or run "
                   "it less often."};
  Row gap{kBottleneck, "unattributed",
          warning,     "{}Put a section around each part of that code to see which part is slow.",
          warning,     "{}Make that code cheaper, or run it less often."};
  Row costly_code{kBottleneck, "unattributed", warning,
                  "Make that code cheaper, run it less often, or move it to another process."};
  Row wait_for_thread{kBottleneck, "unattributed", warning,
                      "The loop waits for another thread. Make that thread's work cheaper, or "
                      "share it among more threads or processes."};
  Row host{kBottleneck, "host", warning,
           "Use larger batches, torch.compile or CUDA graphs, and keep .item() out of the step."};
  Row launch{kBottleneck, "launch", warning, host.advice};
  Row sync{kBottleneck, "sync", warning,
           "Keep values on the device, and read them only now and then: .item(), .cpu(), printing "
           "a tensor and a copy without non_blocking=True all wait for the device."};
  Row possible_sync{kBottleneck, "sync", warning,
                    "Look there for .item(), .cpu() or a printed tensor, and do that only now and "
                    "then. If there is none, make that code cheaper."};
  Row host_work{kBottleneck,
                "host",
                warning,
                "{}Make that code cheaper, or move it to another thread or process. If it launches "
                "work, give it a device section.",
                warning,
                "{}Make that code cheaper, or move it to another thread or process."};
  Row scattered_host_work{kBottleneck,      "host",  warning,
                          host_work.advice, warning, host_work.automatic_advice};
  Row slow_driver_calls{kBottleneck, "host", warning,
                        "Keep torch.cuda.empty_cache() out of the step. If memory is nearly full "
                        "or shapes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."};
  Row launches{kBottleneck, "launch", warning, "Use larger batches, torch.compile or CUDA graphs."};
  Row unseen_idle{kBottleneck, "launch", warning, launches.advice};
  Row launches_or_wait{{"unclear_limit"},
                       "",
                       info,
                       "Give each synchronizing call, such as .item(), a device section of its "
                       "own. torch.cuda.set_sync_debug_mode(1) finds hidden ones.",
                       info,
                       "Look for synchronizing calls, such as .item(). "
                       "torch.cuda.set_sync_debug_mode(1) finds hidden ones."};
  Row wait_in_pass{launches_or_wait.kind, "", info,
                   "Take the synchronizing calls out of that pass, and compare the two runs."};
  Row partial_trace{launches_or_wait.kind, "", info,
                    "Record a few whole steps with ProfilerActivity.CPU and CUDA, and read that "
                    "trace as it was written."};
  Row devices_take_turns{
      launches_or_wait.kind, "", info,
      "Split each batch into micro-batches, or run one process for each device."};
  Row scattered_losses{
      launches_or_wait.kind, "", info,
      "Larger batches or torch.compile would cut the Python overhead between operators."};
  static constexpr Kind kLowGoodput{"low_goodput"};
  Row startup_in_trace{kLowGoodput, "startup", info,
                       "Profile later steps, as with torch.profiler.schedule(wait=5, warmup=2, "
                       "active=5)."};
  Row long_startup{
      kLowGoodput, "startup", info,
      "Start-up and warm-up matter less in a longer run. To shorten them, look at what runs before "
      "the first step ends, such as imports and loading the model and the data."};
  Row long_compilation{kLowGoodput, "compilation", info,
                       "Keep the compiler's cache between runs, and see what compiles again with "
                       "TORCH_LOGS=recompiles."};
  Row low_goodput{kLowGoodput, "", info, ""};

  // About a run's files.
  Row damaged_file{
      {"damaged_file", "", partial}, "", error, "Check the disk, or copy the file again."};
  Row incomplete{{"incomplete", "The run has not finished", partial},
                 "",
                 warning,
                 "Run the report again when the job has ended, or see the job's log."};
  Row missing_rank{
      {"missing_rank", "", partial}, "", warning, "Copy every host's files into one folder."};
  Row no_hang_in_dumps{
      {"no_hang"},
      "",
      info,
      "If the job hung, start it with stepwatch run to see where its ranks get stuck."};
  Row no_profile{{"no_profile"}, "", info, ""};
  Row restart{{"restart", "", untypical}, "", info, ""};
  Row several_launches{restart.kind, "", warning,
                       "If they are different jobs, give each its own stepwatch run command and "
                       "its own STEPWATCH_RUN_ID."};

  // About what was dropped.
  Row invalid_name{
      {"invalid_name"}, "", warning, "See \"{}\" for their time, and correct the names."};
  Row invalid_value{{"invalid_value"},
                    "",
                    warning,
                    "Check the times and amounts that the program passes to stepwatch."};
  Row overflow{{"overflow"}, "", warning, "Keep ids and step numbers out of names."};
  Row internal_error{
      {"internal_error"}, "", warning, "The first error was printed to standard error."};
  Row failed_write{{"failed_write"}, "", warning, "Check the disk, and its free space."};
  Row unsaved_observation{{"unsaved_observation"}, "", warning, failed_write.advice};
  Row device_error{{"device_error", "", untypical}, "", warning, "See the driver's log."};
  Row device_queue_full{
      {"device_queue_full", "", untypical}, "",      warning,
      "Time fewer, larger blocks.",         warning, "Treat the device times as incomplete."};
  Row graph_capture{{"graph_capture"},
                    "",
                    info,
                    "Put a section around the graph's replay.",
                    info,
                    "Look at the time of the graph's replays instead."};
  Row device_pending{
      {"device_pending"}, "", info, "Call wait_for_devices() first to get those times."};

  // Checks on the measurement.
  Row over_peak{{"over_peak"},
                "",
                warning,
                "Check the count of FLOPs or bytes, the dtype, the peak, and {}."};
  static constexpr Kind kCoverage{"wall_coverage", "The timings do not add up to the wall time",
                                  sound, "What was timed covers the wall time"};
  Row steps_uncovered{kCoverage,           "",   error,
                      unattributed.advice, info, unattributed.automatic_advice};
  Row steps_overcovered{
      kCoverage, "",
      error,     "Check whether time is added twice, or steps end long before their work.",
      warning,   "Rely on the step times, and not on their breakdown."};
  Row span_uncovered{
      kCoverage, "",
      error,     "Time what runs between the operations, such as sampling or copies.",
      info,      unattributed.automatic_advice};
  Row span_overcovered{kCoverage,
                       "",
                       error,
                       "Clear after the warm-up, record each time once, and wait for the device "
                       "before the inference stops.",
                       warning,
                       steps_overcovered.automatic_advice};
  Row unbalanced{{"unbalanced", "", sound, "Every start has its stop"},
                 "",
                 error,
                 "Call each start and its stop on the same thread, or use measure.",
                 warning,
                 steps_overcovered.automatic_advice};
  static constexpr Kind kOverhead{"overhead", "", sound, "Measuring costs little"};
  Row overhead{kOverhead, "",
               warning,   "Time fewer, larger blocks, or sample them less often.",
               warning,   "Expect the job to be that much faster without stepwatch."};
  Row lost_samples{kOverhead, "", warning,
                   "The first of each kind was reported on standard error."};
  Row sync_fidelity{
      {"sync_fidelity", "", sound, "Work was timed, and not only its launch"},
      "",
      warning,
      "Give the operations their device or stream. On a CPU, call set_synchronous()."};
  static constexpr Kind kSampling{"unrepresentative", "", sound,
                                  "The passes that were broken down are like the others"};
  Row short_samples{kSampling, "", warning, "Sample more often, or give each pass its tokens."};
  Row outlier_sample{kSampling, "", warning,
                     "Run for longer, sample more often, or clear after the warm-up."};
  static constexpr Kind kTokens{"token_accounting", "", sound,
                                "The output head ran once for each token"};
  Row head_calls{kTokens, "", warning,
                 "Check the token count, and that the output head is timed once per token."};
  Row token_count{kTokens, "", warning,
                  "Give each pass its number of tokens, and do not set the total."};
  Row gemm_dominance{{"gemm_dominance", "", sound, "Matrix multiplications take most of the time"},
                     "",
                     warning,
                     "Look at \"{}\", or declare its role if it is a matrix multiplication."};

  // Of a comparison of two runs.
  Row definitions_differ{{"definitions_differ"},
                         "",
                         warning,
                         "To compare them, record both runs in the same way with one version."};
  Row hardware_differs{{"hardware_differs"}, "", warning, "Run both on the same hardware."};
  Row world_size_differs{
      {"world_size_differs"}, "", warning, "Run both on the same number of ranks."};
  Row convention_differs{
      {"convention_differs"}, "", warning, "Count FLOPs the same way in both runs."};
  Row dtype_differs{{"dtype_differs"}, "", warning, "Compare their TFLOP/s instead."};
  Row same_run{{"same_run"}, "", warning, "Give two different runs."};
  static constexpr Kind kWorkDiffers{"work_differs"};
  Row tokens_in_one_run{kWorkDiffers, "", warning, "Count tokens in both."};
  Row work_differs{kWorkDiffers, "", info, ""};
  Row slower_outside_steps{{"slower_outside_steps"},
                           "",
                           warning,
                           "Run stepwatch report on the candidate to see where that time goes."};
  Row cancellations_differ{
      {"cancellations_differ"}, "", warning, "Check for timeouts, errors and load shedding."};
  Row too_few_steps{{"too_few_steps"}, "", warning, "Run for longer."};
  Row drift{{"drift"}, "", warning, "Run for longer, or on a quieter machine."};
  Row long_warmup{{"long_warmup"}, "", info, ""};
  Row cause_of_change{{"cause"}, "", info, ""};

  // Of benchmarks.
  Row bench_noisy{
      {"bench_noisy"}, "", warning, "Look for other load, a changing clock speed or uneven work."};
  Row bench_unstable{
      {"bench_unstable"}, "", warning, "Give the benchmark more time, or use a quieter machine."};
  static constexpr Kind kTooShort{"bench_too_short"};
  Row bench_too_short{kTooShort, "", warning, "Give each sample more work."};
  Row bench_empty{kTooShort, "", warning,
                  "Check whether the work is optimized away, or on another stream."};
  Row bench_inconclusive{{"bench_inconclusive"},
                         "",
                         warning,
                         "Give the comparison more time, or change the tolerance."};
  static constexpr Kind kBenchOverPeak{"bench_over_peak"};
  Row bench_in_cache{kBenchOverPeak, "", warning,
                     "The data is in cache, where the memory's peak does not apply, unless the "
                     "count of bytes is too high. Try cache=\"cold\"."};
  Row bench_over_peak{kBenchOverPeak, "", warning,
                      "Check {}, the peak, and that the work is on the stream that is timed."};
  Row bench_conditions_differ{{"bench_conditions_differ"},
                              "",
                              warning,
                              "The ratio reflects that difference too, and not only the code."};
  Row bench_not_interleaved{
      {"bench_not_interleaved"},
      "",
      info,
      "To confirm a small difference, pass the functions themselves to compare."};
};

inline constexpr FindingCatalogue kFindings;

// The rows, in order.
STEPWATCH_API std::span<const FindingType> finding_types();

// `message` holds only the evidence.
STEPWATCH_API Finding make_finding(const FindingType& type, std::string message,
                                   std::string_view blank = {});
std::string advice_of(const FindingType& type, std::string_view blank = {});

// These keep `rank` and `ranks` in step. `rank` is set where there is only one.
void blame_ranks(Finding& finding, std::vector<int> ranks);
inline void blame_rank(Finding& finding, std::optional<int> rank) {
  blame_ranks(finding, rank ? std::vector{*rank} : std::vector<int>());
}

// The rule for a program that has no sections of its own: it gets each row's `automatic_advice`,
// and no error from a check on the measurement.
STEPWATCH_API void suit_to_automatic(Finding& finding);

inline bool share_a_rank(const Finding& one, const Finding& other) {
  return std::ranges::any_of(
      one.ranks, [&](int rank) { return std::ranges::binary_search(other.ranks, rank); });
}

inline bool is_kind_of(const FindingType& type, const Finding& finding) {
  return finding.kind == type.kind.name;
}
// The first row of its kind, or the end for one of the user's own checks.
std::span<const FindingType>::iterator find_kind(const Finding& finding);

inline void append(std::vector<Finding>& found, std::span<const Finding> more) {
  found.insert(found.end(), more.begin(), more.end());
}

// Of the loop's time, which a fix would save. 0 where that is not known.
inline double gain_of(const Finding& finding) {
  auto share = finding.evidence.find("share_of_loop");
  if (share == finding.evidence.end()) share = finding.evidence.find("share");
  return share == finding.evidence.end() ? 0 : share->second;
}

// A low goodput takes the place of the all-clear, whose text then follows this sentence.
inline constexpr std::string_view kAboutTheSteps = "The steps themselves were also checked.";

// The message with its advice, and then what it adds about the steps, if anything.
std::vector<std::string> paragraphs_of(const Finding& finding);
// Those as one text.
STEPWATCH_API std::string with_advice(const Finding& finding);

}  // namespace stepwatch::detail
