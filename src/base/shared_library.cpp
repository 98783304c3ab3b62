#include "base/shared_library.hpp"

#include <link.h>

#include <array>
#include <climits>

namespace stepwatch::detail {

SharedLibrary::SharedLibrary(const std::string& name, const std::string& missing)
    : name_(name), handle_(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const char* reason = dlerror();  // NOLINT(concurrency-mt-unsafe): its state is the thread's own
  throw Error(missing + " (" + (reason != nullptr ? reason : name) + ")");
}

// RTLD_NOLOAD alone would search the disk for a library that is not loaded.
std::optional<SharedLibrary> SharedLibrary::if_loaded(std::string_view file_prefix) {
  struct Search {
    std::string_view prefix;
    std::array<char, PATH_MAX> path{};
  } search{.prefix = file_prefix};
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* state) {
    auto& wanted = *static_cast<Search*>(state);
    const std::string_view path = library->dlpi_name != nullptr ? library->dlpi_name : "";
    if (!path.substr(path.rfind('/') + 1).starts_with(wanted.prefix)) return 0;
    path.copy(wanted.path.data(), wanted.path.size() - 1);
    return 1;
  };
  if (dl_iterate_phdr(visit, &search) == 0) return std::nullopt;
  void* handle = dlopen(search.path.data(), RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  if (handle == nullptr) return std::nullopt;
  return SharedLibrary(search.path.data(), handle);
}

}  // namespace stepwatch::detail
