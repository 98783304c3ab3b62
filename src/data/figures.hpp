// Every figure. The outputs and docs/reference/api.md are made from these rows, and so are Python's
// attributes, but for those of a whole run:
//
//   {key, label, unit, where its value comes from, help[, its place in summaries]}
//
// A key is public, and never changes.
#pragma once

#include <array>
#include <stepwatch/run.hpp>

#include "data/figure.hpp"

namespace stepwatch::detail {

// Of some steps, or of a profile's phase.
using RateFigure = FigureOf<Rates>;
inline constexpr auto kRateFigures = std::to_array<RateFigure>({
    {"tokens_per_s", "tokens/s", Unit::kPerSecond, from<&Rates::tokens_per_s>,
     "Tokens per second, without padding."},
    {"padded_tokens_per_s", "padded tokens/s", Unit::kPerSecond, from<&Rates::padded_tokens_per_s>,
     "Tokens per second, with padding.", kNotInSummary},
    {"samples_per_s", "samples/s", Unit::kPerSecond, from<&Rates::samples_per_s>,
     "Samples per second.", unless("tokens_per_s")},
    {"tflops", "TFLOP/s", Unit::kTeraflops, from<&Rates::tflops>,
     "The model's FLOPs per second, on all devices.", unless("mfu")},
    {"mfu", "MFU", Unit::kShare, from<&Rates::mfu>,
     "Model FLOPs utilization: the model's FLOP/s as a share of the hardware's peak."},
    {"hfu", "HFU", Unit::kShare, from<&Rates::hfu>,
     "Hardware FLOPs utilization: MFU with recomputation counted.", kNotInSummary},
    {"bytes_per_s", "GB/s", Unit::kBytesPerSecond, from<&Rates::bytes_per_s>,
     "Memory traffic per second, on all devices.", kNotInSummary},
    {"mbu", "MBU", Unit::kShare, from<&Rates::mbu>,
     "Model bandwidth utilization: memory traffic as a share of the peak bandwidth."},
    {"prefill_tokens_per_s", "prefill tokens/s", Unit::kPerSecond,
     from<&Rates::prefill_tokens_per_s>, "Prefill tokens divided by the time of all these steps.",
     kNotInSummary},
    {"decode_tokens_per_s", "decode tokens/s", Unit::kPerSecond, from<&Rates::decode_tokens_per_s>,
     "Decode tokens divided by the time of all these steps.", kNotInSummary},
    {"batch_size", "batch size", Unit::kCount, from<&Rates::batch_size>,
     "The mean number of sequences in a step of generation.", kNotInSummary},
    {"acceptance_rate", "acceptance rate", Unit::kShare, from<&Rates::acceptance_rate>,
     "The share of speculative decoding's draft tokens that were accepted."},
});

// The spans of steps that have those rates.
struct RateSpan {
  const char* key;
  const char* label;
  Rates ThroughputStats::* member;
  const char* help;
};
inline constexpr auto kRateSpans = std::to_array<RateSpan>({
    {"run", "steady", &ThroughputStats::run, "All steps after the warm-up."},
    {"window", "recent", &ThroughputStats::window, "The last steps after the warm-up."},
    {"now", "last", &ThroughputStats::now, "The last step."},
    {"warmup", "warm-up", &ThroughputStats::warmup, "The first steps."},
    {"prefill", "prefill", &ThroughputStats::prefill, "The steps that only read prompts."},
    {"decode", "decode", &ThroughputStats::decode, "The steps that only decoded."},
    {"mixed", "mixed", &ThroughputStats::mixed, "The steps that did both prefill and decode."},
});

// The rates that a section has too, if it declared its cost.
inline constexpr auto kSectionFigures = std::to_array<FigureOf<SectionThroughput>>({
    {find_figure(kRateFigures, "tflops"), from<&SectionThroughput::tflops>},
    {find_figure(kRateFigures, "mfu"), from<&SectionThroughput::mfu>},
    {find_figure(kRateFigures, "bytes_per_s"), from<&SectionThroughput::bytes_per_s>},
    {find_figure(kRateFigures, "mbu"), from<&SectionThroughput::mbu>},
});

// Of a whole run. The first three are not listed in a summary, as its first sentence has them.
using RunFigure = FigureOf<Headline>;
inline constexpr auto kRunFigures = std::to_array<RunFigure>({
    {"steps", "steps", Unit::kCount, from<&Headline::steps>,
     "The job's steps. A step that all ranks take together counts once.", kNotInSummary},
    {"steady_steps", "steady steps", Unit::kCount, from<&Headline::steady_steps>,
     "The job's steps after the warm-up.", kNotInSummary},
    {"steady_step_s", "steady step", Unit::kSeconds, from<&Headline::steady_step>,
     "The mean time of a step after the warm-up.", kNotInSummary},
    {"device_idle_share", "device idle", Unit::kShare, from<&Headline::device_idle_share>,
     "The share of the steady steps in which the device had no work."},
    {"device_launching_share", "launch-bound", Unit::kShare,
     from<&Headline::device_launching_share>,
     "The share of the steady steps in which the device was limited by how fast the host launched "
     "kernels."},
    {"peak_gpu_bytes", "peak memory per GPU", Unit::kBytes, from<&Headline::peak_gpu_bytes>,
     "The highest reading of the memory in use on the fullest GPU."},
    {"peak_resident_bytes", "peak memory per process", Unit::kBytes,
     from<&Headline::peak_resident_bytes>,
     "The peak resident memory (RSS) of the largest process."},
});

// Of a run's wall time. Those in its summary are the parts.
inline constexpr auto kGoodputFigures = std::to_array<FigureOf<Goodput>>({
    {"share", "goodput", Unit::kShare, from<&Goodput::share>,
     "The share of the run's wall time that was productive, leaving idle time out.", kNotInSummary},
    {"wall_s", "wall time", Unit::kSeconds, from<&Goodput::wall>,
     "The run's length, as the mean of its ranks.", kNotInSummary},
    {"productive_s", "productive steps", Unit::kSeconds, from<&Goodput::productive>,
     "Time in steps, minus any that is counted in another part."},
    {"startup_s", "start-up and compilation", Unit::kSeconds, from<&Goodput::startup>,
     "The time before the first step, the extra time of the warm-up steps, and compilation."},
    {"evaluation_s", "evaluation", Unit::kSeconds, from<&Goodput::evaluation>,
     "Evaluation, in steps or between them."},
    {"checkpoints_s", "checkpoints", Unit::kSeconds, from<&Goodput::checkpoints>,
     "Checkpoints, in steps or between them."},
    {"stalls_s", "stalls", Unit::kSeconds, from<&Goodput::stalls>,
     "The extra time that stalled steps took, compared with a usual step."},
    {"slowdowns_s", "slowdowns and spikes", Unit::kSeconds, from<&Goodput::slowdowns>,
     "The extra time that slow steps took, compared with a usual step."},
    {"between_steps_s", "between steps", Unit::kSeconds, from<&Goodput::between_steps>,
     "Time between steps, such as that between epochs."},
    {"shutdown_s", "shutdown", Unit::kSeconds, from<&Goodput::shutdown>,
     "Time after the last step of a loop that ended."},
    {"idle_s", "idle", Unit::kSeconds, from<&Goodput::idle>,
     "Time in which a server had no request. It does not count as lost time."},
    {"other_s", "other", Unit::kSeconds, from<&Goodput::other>,
     "All other time. Reports list the time between steps and the shutdown separately."},
});

// The latencies of requests, in one order. Each is saved as a path of its own kind, under its key.
enum class RequestFigure : std::uint8_t {
  queue,
  first_token,
  chunk_gap,
  per_token,
  latency,
  cancelled,
};
using RequestField = StoredFigure<Distribution RequestStats::*>;
inline constexpr auto kRequestFields = std::to_array<RequestField>({
    {"queue", "queue time", Unit::kSeconds, &RequestStats::queue,
     "From a request's arrival to its start.", kNotInSummary},
    {"first_token", "time to first token (TTFT)", Unit::kSeconds, &RequestStats::first_token,
     "From a request's arrival to its first chunk of output."},
    {"chunk_gap", "inter-token latency (ITL)", Unit::kSeconds, &RequestStats::chunk_gap,
     "From one chunk of a request's output to the next.", kNotInSummary},
    {"per_token", "time per output token (TPOT)", Unit::kSeconds, &RequestStats::per_token,
     "From a request's first chunk to its last, divided by the tokens after the first chunk.",
     kNotInSummary},
    {"latency", "end-to-end latency", Unit::kSeconds, &RequestStats::latency,
     "From a request's arrival to its finish.", kNotInSummary},
    {"cancelled", "time until cancelled", Unit::kSeconds, &RequestStats::cancelled,
     "From a request's arrival to its cancellation.", kNotInSummary},
});

// The tables from here on are in the run file's order, so a new row goes last.

// What steps got done.
using WorkField = StoredFigure<std::optional<double> Work::*>;
inline constexpr auto kWorkFields = std::to_array<WorkField>({
    {"tokens", "tokens", Unit::kCount, &Work::tokens, "Tokens, without padding."},
    {"padded_tokens", "padded tokens", Unit::kCount, &Work::padded_tokens, "Tokens, with padding."},
    {"samples", "samples", Unit::kCount, &Work::samples, "Samples, such as a batch's rows."},
    {"flops", "FLOPs", Unit::kCount, &Work::flops, "The FLOPs that the model needs."},
    {"bytes", "memory traffic", Unit::kBytes, &Work::bytes, "Bytes of memory read and written."},
    {"hardware_flops", "hardware FLOPs", Unit::kCount, &Work::hardware_flops,
     "FLOPs, with recomputation counted."},
    {"prefill_tokens", "prefill tokens", Unit::kCount, &Work::prefill_tokens,
     "Tokens of prompts that were computed, and not found in a cache."},
    {"decode_tokens", "decode tokens", Unit::kCount, &Work::decode_tokens,
     "Tokens that decoding produced."},
    {"sequences", "sequences", Unit::kCount, &Work::sequences,
     "The sequences in a step of generation."},
    {"draft_tokens", "draft tokens", Unit::kCount, &Work::draft_tokens,
     "Tokens that speculative decoding proposed."},
    {"accepted_tokens", "accepted tokens", Unit::kCount, &Work::accepted_tokens,
     "Draft tokens that the model accepted."},
});

// By `Sensor`. What counts up is given as a rate, but for the energy.
inline constexpr auto kSensorFigures = std::to_array<Figure>({
    {"cpu_cores", "CPU use", Unit::kCores, "The cores that all the process's threads keep busy."},
    {"cpu_wait_share", "time waiting for a core", Unit::kShare,
     "The time that the loop's thread was ready to run but had no core."},
    {"steal_share", "CPU time stolen by the hypervisor", Unit::kShare,
     "The machine's CPU time that went to other virtual machines."},
    {"throttled_share", "cgroup throttling", Unit::kShare, "Time held back by a CPU limit."},
    {"switches_per_s", "involuntary switches", Unit::kPerSecond, "The process's context switches."},
    {"major_faults_per_s", "major page faults", Unit::kPerSecond,
     "The process's page faults that had to read from disk."},
    {"io_wait_share", "I/O wait", Unit::kShare,
     "The machine's CPU time spent waiting for storage."},
    {"gpu_energy_j", "GPU energy", Unit::kJoules, "The energy used since the first reading."},
    {"resident_bytes", "resident memory", Unit::kBytes, "The process's memory in RAM (RSS)."},
    {"gpu_clock_mhz", "GPU clock", Unit::kMegahertz,
     "The clock speed of the GPU's multiprocessors (SMs)."},
    {"gpu_memory_clock_mhz", "GPU memory clock", Unit::kMegahertz,
     "The clock speed of the GPU's memory."},
    {"gpu_throttle_reasons", "GPU throttling", Unit::kMask, "NVML's reasons for a lower clock."},
    {"gpu_temperature_c", "GPU temperature", Unit::kCelsius, "The temperature of the GPU's chip."},
    {"gpu_power_w", "GPU power", Unit::kWatts, "The power that the GPU draws."},
    {"gpu_memory_bytes", "GPU memory", Unit::kBytes, "The GPU memory in use by all processes."},
    {"gpu_busy_share", "GPU use", Unit::kShare, "The time in which any process's kernel ran."},
});

// Counts of what was not recorded as it was given. People are told of them by findings.
struct DroppedField {
  const char* key;
  std::uint64_t Dropped::* member;
};
inline constexpr auto kDroppedFields = std::to_array<DroppedField>({
    {"invalid_names", &Dropped::invalid_names},
    {"invalid_values", &Dropped::invalid_values},
    {"over_limit", &Dropped::over_limit},
    {"internal_errors", &Dropped::internal_errors},
    {"failed_writes", &Dropped::failed_writes},
    {"overwritten_events", &Dropped::overwritten_events},
    {"device_queue_full", &Dropped::device_queue_full},
    {"device_in_capture", &Dropped::device_in_capture},
    {"device_errors", &Dropped::device_errors},
    {"unsaved_observations", &Dropped::unsaved_observations},
});

}  // namespace stepwatch::detail
