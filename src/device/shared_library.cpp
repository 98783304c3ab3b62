#include "device/shared_library.hpp"

#include <dlfcn.h>

#include <stepwatch/error.hpp>

namespace stepwatch::detail {

SharedLibrary::SharedLibrary(const std::string& name, const std::string& missing)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): its state is the thread's own
  throw Error(missing + " (" + (reason != nullptr ? reason : name) + ")");
}

void* SharedLibrary::address_of(const char* symbol) const noexcept {
  return dlsym(handle_, symbol);
}

void SharedLibrary::fail_for(const char* symbol) const {
  throw Error(name_ + " is too old: it has no " + symbol);
}

}  // namespace stepwatch::detail
