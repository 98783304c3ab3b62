// The reader of stacks alone, for ctypes. It builds for any Python in seconds.
#include <sys/prctl.h>

#include <atomic>
#include <chrono>
#include <map>
#include <thread>
#include <tuple>

#include "stacks/python_layout.hpp"
#include "system/stacks/python_code.hpp"
#include "system/stacks/python_reader.hpp"

namespace {

using namespace stepwatch::detail;  // NOLINT(*-using-namespace)

double thread_cpu_s() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_nsec) / 1e9);
}

struct Probe {
  PythonInterpreter python = stepwatch::python::describe_interpreter();
  PythonReader reader{python};
  StackTable table;
  std::map<std::tuple<std::uint32_t, Activity, bool, StackId>, int> counts;
  std::atomic<int> reads = 0;
  double cpu_s = 0;
  std::atomic<bool> stopping = false;
  std::thread sampler;
  std::string answer;

  void read() {
    const double began_s = thread_cpu_s();
    const std::vector<PythonThread>& threads = reader.read(table);
    cpu_s += thread_cpu_s() - began_s;
    for (const PythonThread& each : threads)
      ++counts[{each.thread, each.activity, each.has_gil, each.stack}];
    ++reads;
  }
};

Probe* probe = nullptr;  // never freed, so that it can go on reading while the process ends

}  // namespace

extern "C" {

void probe_open() { probe = new Probe; }
const char* probe_off_reason() { return probe->reader.off_reason().c_str(); }
void probe_read() { probe->read(); }
int probe_reads() { return probe->reads; }
double probe_cpu_s() { return probe->cpu_s; }

void probe_start(int interval_us) {
  probe->stopping = false;
  probe->sampler = std::thread([self = probe, interval_us] {
    prctl(PR_SET_TIMERSLACK, 1);
    while (!self->stopping) {
      self->read();
      std::this_thread::sleep_for(std::chrono::microseconds(interval_us));
    }
  });
}

void probe_stop() {
  probe->stopping = true;
  probe->sampler.join();
}

// A line for each distinct reading since the last call, with tabs between its fields.
const char* probe_take() {
  std::string& text = probe->answer = "";
  for (const auto& [reading, count] : probe->counts) {
    const auto& [thread, activity, has_gil, stack] = reading;
    text += std::to_string(count) + '\t' + std::to_string(thread) + '\t' +
            std::to_string(static_cast<int>(activity)) + (has_gil ? "\t1" : "\t0");
    for (const CodeLine* code : probe->table.lines_of(stack)) {
      text += '\t' + code->function + '\t' + code->file + '\t' + std::to_string(code->line) +
              (code->is_own ? "\t1" : "\t0");
    }
    text += '\n';
  }
  probe->counts.clear();
  probe->table = {};
  probe->reader.forget_table();
  return text.c_str();
}

// "LINE CALLEE" for each of the first `places` code units of a code object.
const char* probe_sites(Address code, int places) {
  OwnMemory memory;
  CodeCache cache(probe->python, memory);
  std::string& text = probe->answer = "";
  std::vector<CodeSite*> sites;
  for (int place = 0; place < places; ++place) {
    if (cache.find_sites({{{.code = code, .place = place, .is_generator = true}}}, sites))
      text += std::to_string(sites[0]->line) + ' ' + cache.call_at(*sites[0]).name;
    text += '\n';
  }
  return text.c_str();
}
}
