// A driver that is loaded at run time, so that one binary serves machines with and without it.
#pragma once

#include <dlfcn.h>

#include <optional>
#include <stepwatch/error.hpp>
#include <string>
#include <string_view>
#include <utility>

namespace stepwatch::detail {

// Never unloaded: drivers do not survive that.
class SharedLibrary {
 public:
  // Throws an Error that starts with `missing`.
  SharedLibrary(const std::string& name, const std::string& missing);

  // The library that the process has already loaded and whose file name starts so. Opens no file.
  static std::optional<SharedLibrary> if_loaded(std::string_view file_prefix);

  template <class Function>
  bool find(const char* symbol, Function*& function) const noexcept {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    return function != nullptr;
  }

  template <class Function>
  void require(const char* symbol, Function*& function) const {
    if (!find(symbol, function)) throw Error(name_ + " is too old: it has no " + symbol);
  }

 private:
  SharedLibrary(std::string name, void* handle) : name_(std::move(name)), handle_(handle) {}

  std::string name_;
  void* handle_;
};

}  // namespace stepwatch::detail
