// On the CPython API alone, so that the tests can build it for each version in a moment.
#include <Python.h>
#include <frameobject.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/thread_id.hpp"
#include "stacks/python_layout.hpp"
#include "system/stacks/kernel_threads.hpp"
#include "system/stacks/own_memory.hpp"
#include "system/stacks/python_reader.hpp"

namespace stepwatch::python {
namespace {

using detail::Opcode;
using detail::PythonInterpreter;

// Null stands for whatever is missing, and passes through each of these.
using Reference = std::unique_ptr<PyObject, decltype(&Py_DecRef)>;

Reference owned(void* object) {
  PyErr_Clear();
  return {static_cast<PyObject*>(object), Py_DecRef};
}

Reference attribute_of(const Reference& object, const char* name) {
  return owned(object ? PyObject_GetAttrString(object.get(), name) : nullptr);
}

Reference item_of(const Reference& object, const Reference& key) {
  return owned(object && key ? PyObject_GetItem(object.get(), key.get()) : nullptr);
}

std::vector<Reference> items_of(const Reference& object) {
  std::vector<Reference> items;
  const Reference list = owned(object ? PySequence_List(object.get()) : nullptr);
  for (Py_ssize_t i = 0; list && i < PyList_GET_SIZE(list.get()); ++i)
    items.push_back(owned(PySequence_GetItem(list.get(), i)));
  return items;
}

std::string text_of(const Reference& object) {
  const char* text = object ? PyUnicode_AsUTF8(object.get()) : nullptr;
  PyErr_Clear();
  return text != nullptr ? text : "";
}

int number_of(const Reference& object) {
  return object && PyLong_Check(object.get()) ? static_cast<int>(PyLong_AsLong(object.get())) : -1;
}

// Of a module that has been imported.
std::string folder_of(const char* name) {
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), name);
  if (module == nullptr || !PyModule_Check(module)) return "";
  const Reference file = owned(PyModule_GetFilenameObject(module));
  return std::filesystem::path(text_of(file)).parent_path().string();
}

void describe_program(PythonInterpreter& python) {
  const Reference sys = owned(PyImport_ImportModule("sys"));
  python.stepwatch_folder = folder_of("stepwatch");
  // The standard library, a torch that was built in place, and the scripts that pip installs.
  python.library_folders = {folder_of("os"), folder_of("torch"),
                            text_of(attribute_of(sys, "prefix")) + "/bin"};
  if (const Reference os = owned(PyImport_ImportModule("os"))) {
    const Reference name = owned(PyUnicode_FromString("TORCHINDUCTOR_CACHE_DIR"));
    python.library_folders.push_back(text_of(item_of(attribute_of(os, "environ"), name)));
  }
  // A spawned worker is a command too, but of multiprocessing's, and is given its parent's argv.
  const std::vector<Reference> arguments = items_of(attribute_of(sys, "argv"));
  python.runs_a_command =
      !arguments.empty() && text_of(arguments.front()) == "-c" &&
      std::ranges::none_of(items_of(attribute_of(sys, "orig_argv")), [](const Reference& argument) {
        return text_of(argument).find("from multiprocessing.") != std::string::npos &&
               text_of(argument).find("main(") != std::string::npos;
      });
}

// Where `dis` lacks something, calls only go unnamed.
void describe_opcodes(PythonInterpreter& python) {
  const Reference dis = owned(PyImport_ImportModule("dis"));
  const Reference plain_numbers = attribute_of(dis, "opmap");
  const Reference numbers = attribute_of(dis, PY_MINOR_VERSION == 10 ? "opmap" : "_all_opmap");
  const Reference plain_names = attribute_of(dis, "deoptmap");
  const Reference caches = attribute_of(dis, "_inline_cache_entries");
  const auto is_listed = [&](const char* list, const Reference& number) {
    const Reference listed = attribute_of(dis, list);
    return listed && PySequence_Contains(listed.get(), number.get()) == 1;
  };
  for (const Reference& key : items_of(numbers)) {
    const int number = number_of(item_of(numbers, key));
    const Reference plain_name = item_of(plain_names, key);
    std::string name = text_of(plain_name ? plain_name : key);
    if (constexpr std::string_view kTraced = "INSTRUMENTED_"; name.starts_with(kTraced))
      name.erase(0, kTraced.size());
    const Reference name_key = owned(PyUnicode_FromString(name.c_str()));
    const Reference plain = item_of(plain_numbers, name_key);
    // ENTER_EXECUTOR hides the instruction that it replaced, and so its length.
    if (number < 0 || number > 255 || !plain || name == "ENTER_EXECUTOR") continue;
    Opcode& opcode = python.opcodes[number];
    opcode.name = name;
    opcode.plain = number_of(plain);
    opcode.caches =
        std::max(number_of(item_of(caches, PY_MINOR_VERSION >= 13 ? name_key : plain)), 0);
    const bool goes_back = name.find("BACKWARD") != std::string::npos || name == "END_ASYNC_FOR";
    if (is_listed("hasjrel", plain))
      opcode.jump = goes_back ? Opcode::Jump::backward : Opcode::Jump::forward;
    if (is_listed("hasjabs", plain)) opcode.jump = Opcode::Jump::absolute;
  }
}

// Compares the innermost frames with what the interpreter says of them.
bool reads_own_stack(PythonInterpreter python) {
  constexpr std::size_t kFramesCompared = 16;
  python.stepwatch_folder.clear();
  detail::StackTable table;
  detail::PythonReader reader(python);
  const std::vector<detail::PythonThread>& threads = reader.read(table);
  const auto own =
      std::ranges::find(threads, detail::own_thread_id(), &detail::PythonThread::thread);
  if (own == threads.end()) return threads.size() >= detail::kMostSampledThreads / 2;
  std::vector<const detail::CodeLine*> lines = table.lines_of(own->stack);
  if (!lines.empty() && lines.back()->file.empty()) lines.pop_back();

  Reference frame = owned(PyThreadState_GetFrame(PyThreadState_Get()));
  for (std::size_t compared = 0; frame && compared < kFramesCompared; ++compared) {
    auto* as_frame = reinterpret_cast<PyFrameObject*>(frame.get());
    const Reference code = owned(PyFrame_GetCode(as_frame));
    const auto agrees = [&](const char* name, const std::string& read) {
      const std::string text = text_of(attribute_of(code, name));
      return text.empty() || (!read.empty() && text.ends_with(read));
    };
    const int line = PyFrame_GetLineNumber(as_frame);
    if (lines.empty() || (line > 0 && line != lines.back()->line) ||
        !agrees(PY_MINOR_VERSION == 10 ? "co_name" : "co_qualname", lines.back()->function) ||
        !agrees("co_filename", lines.back()->file))
      return false;
    lines.pop_back();
    frame = owned(PyFrame_GetBack(as_frame));
  }
  return own->has_gil;
}

}  // namespace

PythonInterpreter describe_interpreter() {
  PythonInterpreter python;
  describe_layout(python);
  if (python.off_reason.empty()) python.off_reason = detail::why_memory_is_unreadable();
  if (python.off_reason.empty() && !detail::proc_shows_own_threads())
    python.off_reason = "Stacks need /proc, which does not show this process's threads.";
  if (!python.off_reason.empty()) return python;
  describe_program(python);
  describe_opcodes(python);
  if (!reads_own_stack(python))
    python.off_reason = "This build of Python lays out its stacks in a way that is not known.";
  return python;
}

}  // namespace stepwatch::python
