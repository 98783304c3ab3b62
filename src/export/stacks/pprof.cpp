// A run's stacks as pprof's profile.proto. The numbers of the fields are that file's.
#include <algorithm>
#include <limits>
#include <map>
#include <tuple>

#include "base/output_file.hpp"
#include "base/sums.hpp"
#include "base/text.hpp"
#include "export/spelling.hpp"
#include "export/stacks/exported_stacks.hpp"
#include "format/encoding/bytes.hpp"

namespace stepwatch {
namespace detail {
namespace {

class ProtoMessage {
 public:
  ProtoMessage& number(unsigned field, std::uint64_t value) {
    out_.number(std::uint64_t{field} << 3U);
    out_.number(std::min<std::uint64_t>(value, std::numeric_limits<std::int64_t>::max()));
    return *this;
  }
  ProtoMessage& text(unsigned field, std::string_view value) {
    out_.number((std::uint64_t{field} << 3U) | 2U);
    out_.text(value);
    return *this;
  }
  ProtoMessage& message(unsigned field, const ProtoMessage& inner) {
    return text(field, inner.bytes());
  }
  [[nodiscard]] const std::string& bytes() const { return out_.bytes(); }

 private:
  ByteWriter out_;
};

// A message's fields may come in any order, so each string, function and location is written when
// it is first used.
class PprofFile {
 public:
  explicit PprofFile(const std::string& path) : file_(path) {}

  void add(const Process& process, const ProcessStacks& read) {
    using Key = std::tuple<std::optional<std::uint64_t>, std::uint32_t, ThreadRole, StackId, PathId,
                           Activity>;
    std::map<Key, std::pair<ThreadStack, std::uint64_t>> sums;
    for (const StackSample& sample : read.stacks.samples) {
      for (const ThreadStack& one : sample.threads) {
        auto& [thread, ns] =
            sums[{sample.step, one.thread, one.role, one.stack, one.section, one.activity}];
        thread = one;
        accumulate(ns, sample.weight_ns);
      }
    }
    for (const auto& [key, sum] : sums) {
      const auto& [thread, ns] = sum;
      ProtoMessage sample;
      sample.text(1, locations_of(read.stacks.table, thread.stack)).number(2, ns);
      const auto label = [&](std::string_view name, std::string_view value) {
        if (value.empty()) return;
        const std::uint64_t name_id = string_id(name);
        sample.message(3, ProtoMessage().number(1, name_id).number(2, string_id(value)));
      };
      label("process", process_label(process));
      label("thread", thread_label(read.stacks, thread));
      label("section", slashed(read.section_of(thread)));
      label("activity", activity_label(thread.activity));
      if (const std::optional<std::uint64_t> step = std::get<0>(key)) {
        // Without a unit, a reader takes step 0 for no label.
        const std::uint64_t name = string_id("step");
        sample.message(
            3,
            ProtoMessage().number(1, name).number(3, process.first_step + *step).number(4, name));
      }
      write(kSample, sample);
    }
  }

  void finish(const Run& run) {
    const std::uint64_t wall = string_id("wall");
    write(kSampleType, ProtoMessage().number(1, wall).number(2, string_id("nanoseconds")));
    // It has functions, files and lines, so that pprof looks for no program to take them from.
    const std::uint64_t name = string_id("run " + run.id);
    write(kMapping,
          ProtoMessage().number(1, 1).number(5, name).number(7, 1).number(8, 1).number(9, 1));
    file_.commit();
  }

 private:
  enum Field : std::uint8_t { kSampleType = 1, kSample, kMapping, kLocation, kFunction, kString };

  void write(Field field, const ProtoMessage& message) {
    file_.append(ProtoMessage().message(field, message).bytes());
  }

  // The first string is the empty one.
  std::uint64_t string_id(std::string_view text) {
    if (strings_.empty() && !text.empty()) add_string("");
    return add_string(text);
  }
  std::uint64_t add_string(std::string_view text) {
    const auto [known, is_new] = strings_.emplace(text, strings_.size());
    if (is_new) file_.append(ProtoMessage().text(kString, printable(text)).bytes());
    return known->second;
  }

  std::uint64_t function_id(const CodeLine& code) {
    const std::uint64_t name = string_id(code.function);
    const std::uint64_t file = string_id(code.file);
    const auto [known, is_new] = functions_.emplace(std::pair(name, file), functions_.size() + 1);
    if (is_new)
      write(kFunction, ProtoMessage().number(1, known->second).number(2, name).number(4, file));
    return known->second;
  }

  // Packed, the innermost first.
  std::string locations_of(const StackTable& table, StackId stack) {
    ByteWriter ids;
    for (; stack != kEmptyStack; stack = table.caller_of(stack)) {
      const CodeLine& code = table.line_of(stack);
      const auto [known, is_new] = locations_.try_emplace(code, locations_.size() + 1);
      ids.number(known->second);
      if (!is_new) continue;
      ProtoMessage line;
      line.number(1, function_id(code)).number(2, static_cast<std::uint64_t>(code.line));
      write(kLocation, ProtoMessage().number(1, known->second).number(2, 1).message(4, line));
    }
    return ids.bytes();
  }

  OutputFile file_;
  std::map<std::string, std::uint64_t> strings_;
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::uint64_t> functions_;
  std::map<CodeLine, std::uint64_t> locations_;
};

}  // namespace
}  // namespace detail

void write_pprof(const std::string& path, const Run& run, const StackExportOptions& options) {
  detail::PprofFile file(path);
  detail::for_each_sampled_process(
      run, options,
      [&](const Process& process, const detail::ProcessStacks& read) { file.add(process, read); });
  file.finish(run);
}

}  // namespace stepwatch
