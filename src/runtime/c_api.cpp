#include <stepwatch/stepwatch.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <stepwatch/export.hpp>
#include <stepwatch/format.hpp>
#include <stepwatch/recorder.hpp>
#include <utility>
#include <vector>

#include "base/forks.hpp"
#include "data/steps/step_rows.hpp"

// NOLINTBEGIN(readability-identifier-naming): the C header names them
struct stepwatch_recorder : stepwatch::detail::RecorderBase {};

struct stepwatch_timing {
  const stepwatch::Distribution* times;
  std::optional<stepwatch::Seconds> self;
};

struct stepwatch_snapshot {
  explicit stepwatch_snapshot(stepwatch::Snapshot taken) : figures(std::move(taken)) {
    for (const auto& entry : stepwatch::as_dict(figures)) flat.emplace_back(entry);
    for (const auto& [path, stats] : figures.sections)
      sections[&stats] = {.times = &stats, .self = stats.self()};
  }

  stepwatch::Snapshot figures;
  stepwatch_timing steps{.times = &figures.steps, .self = std::nullopt};
  std::map<const stepwatch::SectionStats*, stepwatch_timing> sections;
  std::vector<std::pair<std::string, double>> flat;
};
// NOLINTEND(readability-identifier-naming)

namespace {

namespace detail = stepwatch::detail;

constexpr double kAbsent = std::numeric_limits<double>::quiet_NaN();

// Not thread_local: the library's thread-local storage is static, and has to stay tiny.
using LastError = detail::ThreadKey<std::free>;

template <class Result, class Action>
Result or_else(Result failure, Action action) noexcept {
  try {
    return action();
  } catch (const std::exception& error) {
    std::free(pthread_getspecific(LastError::get()));
    pthread_setspecific(LastError::get(), strdup(error.what()));
    return failure;
  }
}

template <class Action>
bool succeeds(Action action) noexcept {
  return or_else(false, [&] {
    action();
    return true;
  });
}

template <class Object>
Object& required(Object* object, const char* what) {
  if (object == nullptr) throw stepwatch::Error(std::string(what) + " is NULL");
  return *object;
}

template <class Action>
char* text_or_null(Action action) noexcept {
  return or_else<char*>(nullptr, [&] {
    char* copy = strdup(action().c_str());
    if (copy == nullptr) throw std::bad_alloc();
    return copy;
  });
}

const char* title_or_default(const char* title) { return title != nullptr ? title : "timings"; }

detail::RecorderBase& resolved(stepwatch_recorder* recorder) {
  return recorder != nullptr ? *recorder : detail::process_recorder();
}

detail::ThreadState* thread_in(stepwatch_recorder* recorder) noexcept {
  return detail::RecorderAccess::thread(recorder);
}

stepwatch::PrometheusOptions with_labels(const char* const* labels) {
  stepwatch::PrometheusOptions options;
  for (; labels != nullptr && *labels != nullptr; labels += 2)
    options.labels[labels[0]] = &required(labels[1], "a label's value");
  return options;
}

template <class Figure>
double seconds_of(const stepwatch_timing* handle, Figure figure) noexcept {
  return or_else(kAbsent, [&] {
    const std::optional<stepwatch::Seconds> time = figure(required(handle, "the timing"));
    return time ? time->count() : kAbsent;
  });
}

}  // namespace

const char* stepwatch_last_error(void) {
  const auto* message = static_cast<const char*>(pthread_getspecific(LastError::get()));
  return message != nullptr ? message : "";
}

void stepwatch_free(char* text) { std::free(text); }

stepwatch_recorder* stepwatch_recorder_create(void) {
  return or_else<stepwatch_recorder*>(nullptr, [] { return new stepwatch_recorder; });
}

void stepwatch_recorder_destroy(stepwatch_recorder* recorder) { delete recorder; }

bool stepwatch_enabled(stepwatch_recorder* recorder) {
  return or_else(false, [&] { return resolved(recorder).enabled(); });
}

void stepwatch_set_enabled(stepwatch_recorder* recorder, bool enabled) {
  succeeds([&] { resolved(recorder).set_enabled(enabled); });
}

stepwatch_section stepwatch_section_begin(stepwatch_recorder* recorder, const char* name,
                                          int layer) {
  const detail::Span span = detail::begin_span(thread_in(recorder), name, layer);
  return {{reinterpret_cast<std::uintptr_t>(span.thread),
           reinterpret_cast<std::uintptr_t>(span.node), span.start, span.frame, 0, 0}};
}

void stepwatch_section_end(stepwatch_section* section) {
  if (section == nullptr) return;
  // NOLINTBEGIN(performance-no-int-to-ptr): the handle is opaque so that its ABI can stay
  detail::end_span({.thread = reinterpret_cast<detail::ThreadState*>(section->opaque[0]),
                    .node = reinterpret_cast<detail::Node*>(std::exchange(section->opaque[1], 0)),
                    .start = section->opaque[2],
                    .frame = section->opaque[3]});
  // NOLINTEND(performance-no-int-to-ptr)
}

void stepwatch_add(stepwatch_recorder* recorder, const char* name, double seconds, int layer) {
  detail::add_time(thread_in(recorder), name, seconds, layer);
}

void stepwatch_bump(stepwatch_recorder* recorder, const char* name, int64_t amount) {
  detail::bump(thread_in(recorder), name, amount);
}

void stepwatch_bump_real(stepwatch_recorder* recorder, const char* name, double amount) {
  detail::bump(thread_in(recorder), name, amount);
}

void stepwatch_gauge(stepwatch_recorder* recorder, const char* name, double value) {
  detail::set_gauge(thread_in(recorder), name, value);
}

void stepwatch_work(stepwatch_recorder* recorder, stepwatch_work_kind kind, double amount) {
  stepwatch::Work work;
  if (const auto field = static_cast<std::size_t>(kind); field < detail::kWorkFields.size()) {
    work.*detail::kWorkFields[field].member = amount;
  } else {
    work.tokens = kAbsent;  // counted as an invalid value
  }
  detail::add_work(thread_in(recorder), work);
}

void stepwatch_step(stepwatch_recorder* recorder) { detail::close_step(thread_in(recorder)); }

void stepwatch_begin_step(stepwatch_recorder* recorder) {
  detail::restart_step(thread_in(recorder));
}

bool stepwatch_start(stepwatch_recorder* recorder, const char* directory) {
  return succeeds([&] { resolved(recorder).start(&required(directory, "the folder")); });
}

bool stepwatch_stop(stepwatch_recorder* recorder) {
  return or_else(false, [&] { return resolved(recorder).stop(); });
}

bool stepwatch_flush(stepwatch_recorder* recorder) {
  return succeeds([&] {
    if (!resolved(recorder).flush()) throw stepwatch::Error("the run file could not be written");
  });
}

bool stepwatch_reset(stepwatch_recorder* recorder) {
  return succeeds([&] { resolved(recorder).reset(); });
}

char* stepwatch_report_and_reset(stepwatch_recorder* recorder, const char* title) {
  return text_or_null([&] { return resolved(recorder).report_and_reset(title_or_default(title)); });
}

char* stepwatch_to_prometheus(stepwatch_recorder* recorder, const char* const* labels) {
  return text_or_null(
      [&] { return stepwatch::to_prometheus(resolved(recorder), with_labels(labels)); });
}

bool stepwatch_write_prometheus(stepwatch_recorder* recorder, const char* path,
                                const char* const* labels) {
  return succeeds([&] {
    stepwatch::write_prometheus(&required(path, "the path"), resolved(recorder),
                                with_labels(labels));
  });
}

stepwatch_snapshot* stepwatch_snapshot_take(stepwatch_recorder* recorder, bool then_reset) {
  return or_else<stepwatch_snapshot*>(nullptr, [&] {
    detail::RecorderBase& source = resolved(recorder);
    return new stepwatch_snapshot(then_reset ? source.snapshot_and_reset() : source.snapshot());
  });
}

void stepwatch_snapshot_destroy(stepwatch_snapshot* snapshot) { delete snapshot; }

char* stepwatch_format_table(const stepwatch_snapshot* snapshot, const char* title) {
  return text_or_null([&] {
    return stepwatch::format_table(required(snapshot, "the snapshot").figures,
                                   title_or_default(title));
  });
}

const stepwatch_timing* stepwatch_snapshot_section(const stepwatch_snapshot* snapshot,
                                                   const char* const* path, size_t depth) {
  return or_else<const stepwatch_timing*>(nullptr, [&] {
    stepwatch::Path names;
    for (std::size_t at = 0; at < depth; ++at) {
      names.emplace_back(&required((&required(path, "the path"))[at], "a name"));
    }
    const stepwatch_snapshot& own = required(snapshot, "the snapshot");
    return &own.sections.at(&own.figures.at(names));
  });
}

const stepwatch_timing* stepwatch_snapshot_steps(const stepwatch_snapshot* snapshot) {
  return or_else<const stepwatch_timing*>(
      nullptr, [&] { return &required(snapshot, "the snapshot").steps; });
}

const char* stepwatch_snapshot_key(const stepwatch_snapshot* snapshot, size_t index) {
  if (snapshot == nullptr || index >= snapshot->flat.size()) return nullptr;
  return snapshot->flat[index].first.c_str();
}

double stepwatch_snapshot_value(const stepwatch_snapshot* snapshot, const char* key) {
  if (snapshot == nullptr || key == nullptr) return kAbsent;
  const auto found =
      std::ranges::lower_bound(snapshot->flat, std::string_view(key), {},
                               [](const auto& entry) { return std::string_view(entry.first); });
  return found != snapshot->flat.end() && found->first == key ? found->second : kAbsent;
}

uint64_t stepwatch_timing_count(const stepwatch_timing* timing) {
  return timing != nullptr ? timing->times->count() : 0;
}

double stepwatch_timing_total(const stepwatch_timing* timing) {
  return seconds_of(timing, [](const stepwatch_timing& own) { return own.times->total(); });
}

double stepwatch_timing_self(const stepwatch_timing* timing) {
  return seconds_of(timing, [](const stepwatch_timing& own) { return own.self; });
}

double stepwatch_timing_mean(const stepwatch_timing* timing) {
  return seconds_of(timing, [](const stepwatch_timing& own) { return own.times->mean(); });
}

double stepwatch_timing_percentile(const stepwatch_timing* timing, double percent) {
  return seconds_of(timing,
                    [&](const stepwatch_timing& own) { return own.times->percentile(percent); });
}
