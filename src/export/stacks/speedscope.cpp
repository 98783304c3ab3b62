// A run's stacks in speedscope's own format, with a sampled profile for each thread and worker.
#include <map>
#include <numeric>

#include "base/output_file.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "export/json/json_writer.hpp"
#include "export/spelling.hpp"
#include "export/stacks/exported_stacks.hpp"

namespace stepwatch {
namespace detail {
namespace {

class SpeedscopeFile {
 public:
  explicit SpeedscopeFile(const std::string& path) : file_(path) {}

  void add(const std::string& whose, const ProcessStacks& read) {
    std::map<std::pair<ThreadRole, std::string>, Profile> profiles;
    for (const StackSample& sample : read.stacks.samples) {
      for (const ThreadStack& thread : sample.threads) {
        Profile& profile = profiles[{thread.role, thread_label(read.stacks, thread)}];
        if (profile.empty() || profile.back().first != thread) profile.emplace_back(thread, 0);
        accumulate(profile.back().second, sample.weight_ns);
      }
    }
    for (const auto& [thread, profile] : profiles) write(whose + thread.second, profile, read);
  }

  void finish(const Run& run) {
    JsonWriter json;
    json.object([&] {
      json.field("$schema", "https://www.speedscope.app/file-format-schema.json");
      json.field("name", printable("run " + run.id));
      json.field("exporter", "stepwatch");
      json.key("shared").object([&] {
        json.key("frames").objects(frames_.lines(), [&](const CodeLine& code) {
          json.field("name", printable(code.function));
          if (code.file.empty()) return;
          json.field("file", printable(code.file));
          json.field("line", code.line);
        });
      });
    });
    file_.append("]," + json.text().substr(1) + "\n");
    file_.commit();
  }

 private:
  // In time order, with the nanoseconds for which each lasted.
  using Profile = std::vector<std::pair<ThreadStack, std::uint64_t>>;

  LineId bracketed(std::string_view name) {
    return frames_.add_line({.function = "[" + std::string(name) + "]", .file = {}});
  }

  std::vector<LineId> frames_of(const ThreadStack& thread, const ProcessStacks& read) {
    std::vector<LineId> frames;
    for (const std::string& name : read.section_of(thread)) frames.push_back(bracketed(name));
    for (const CodeLine* code : read.stacks.table.lines_of(thread.stack))
      frames.push_back(frames_.add_line(*code));
    if (thread.activity != Activity::holds_gil)
      frames.push_back(bracketed(activity_label(thread.activity)));
    return frames;
  }

  void write(const std::string& name, const Profile& profile, const ProcessStacks& read) {
    std::vector<std::vector<LineId>> samples;
    std::vector<double> weights;
    for (const auto& [thread, ns] : profile) {
      samples.push_back(frames_of(thread, read));
      weights.push_back(to_seconds(ns).count());
    }
    JsonWriter json;
    json.object([&] {
      json.field("type", "sampled");
      json.field("name", printable(name));
      json.field("unit", "seconds");
      json.field("startValue", 0);
      json.field("endValue", std::accumulate(weights.begin(), weights.end(), 0.0));
      json.field("samples", samples);
      json.field("weights", weights);
    });
    file_.append(std::exchange(has_begun_, true) ? ",\n" : "{\"profiles\":[");
    file_.append(json.text());
  }

  OutputFile file_;
  StackTable frames_;
  bool has_begun_ = false;
};

}  // namespace
}  // namespace detail

void write_speedscope(const std::string& path, const Run& run, const StackExportOptions& options) {
  detail::SpeedscopeFile file(path);
  detail::for_each_sampled_process(
      run, options, [&](const Process& process, const detail::ProcessStacks& read) {
        file.add(run.processes.size() > 1 ? detail::process_label(process) + ", " : "", read);
      });
  file.finish(run);
}

}  // namespace stepwatch
