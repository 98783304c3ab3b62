// The library that `stepwatch run` preloads for llama.cpp. Each hook is a jump, with the registers
// and the stack as they came, so it knows no signature. It leads to the real function until
// libstepwatch has checked this llama.cpp, and that is loaded only when a batch is first computed.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime/llama/llama_hooks.hpp"

namespace {

using stepwatch::detail::kLlamaHookCount;
using stepwatch::detail::LlamaHook;
using stepwatch::detail::LlamaRoute;
using Text = std::array<char, PATH_MAX + 256>;

#define SYMBOL_OF(number, name, symbol) symbol,
constexpr std::array<const char*, kLlamaHookCount> kSymbols{STEPWATCH_LLAMA_HOOKS(SYMBOL_OF)};

// The handle is never closed, so that an address in the library stays good.
void* keep_loaded(const void* address) {
  Dl_info found{};
  return dladdr(address, &found) != 0 ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
}

// dlopen may not be called while the libraries are being listed.
bool name_of_library(std::size_t index, Text& name) {
  struct Wanted {
    std::size_t before;
    Text& name;
  } wanted{index, name};
  const auto visit = [](dl_phdr_info* library, std::size_t /*size*/, void* data) {
    auto& own = *static_cast<Wanted*>(data);
    if (own.before-- > 0) return 0;
    std::snprintf(own.name.data(), own.name.size(), "%s", library->dlpi_name);
    return 1;
  };
  return dl_iterate_phdr(visit, &wanted) != 0;
}

void* find_in_any_library(const char* symbol) {
  Text name{};
  for (std::size_t index = 0; name_of_library(index, name); ++index) {
    void* library = dlopen(name.data(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    void* function = dlsym(library, symbol);
    dlclose(library);
    if (function != nullptr) return function;
  }
  return nullptr;
}

// What `caller` would have got without this library. After RTLD_LOCAL that is among its own
// dependencies, and after a tail call `caller` is not the one that asked.
void* find_original(const char* symbol, const void* caller) {
  void* own = keep_loaded(caller);
  void* function = dlsym(RTLD_NEXT, symbol);
  if (function == nullptr && own != nullptr) function = dlsym(own, symbol);
  if (function == nullptr) function = find_in_any_library(symbol);
  if (function != nullptr) keep_loaded(function);
  dlerror();  // NOLINT(concurrency-mt-unsafe): the program must not find an error of ours
  return function;
}

// A process may hold several copies of ggml, so the answer is kept for each place that calls.
class Originals {
 public:
  void* of(const char* symbol, const void* caller) {
    for (const Known& known : known_) {
      if (known.caller.load(std::memory_order_acquire) == caller) return known.function;
    }
    void* function = find_original(symbol, caller);
    if (function == nullptr) return nullptr;
    if (const std::size_t free = used_.fetch_add(1); free < known_.size()) {
      known_[free].function = function;
      known_[free].caller.store(caller, std::memory_order_release);
    }
    return function;
  }

 private:
  struct Known {
    std::atomic<const void*> caller{nullptr};
    void* function = nullptr;
  };

  std::array<Known, 64> known_{};
  std::atomic<std::size_t> used_{0};
};

constinit std::array<Originals, kLlamaHookCount> originals;
constinit std::array<LlamaRoute, kLlamaHookCount> routes{};
constinit std::atomic<const void*> first_caller{nullptr};
constinit std::atomic<bool> is_attached{false};

// The program's own copy if it has one, so that both record into one tree.
void* load_stepwatch() {
  constexpr const char* kName = STEPWATCH_SONAME;
  if (void* loaded = dlopen(kName, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  Dl_info own{};
  Text path{};
  if (dladdr(&routes, &own) == 0 || realpath(own.dli_fname, path.data()) == nullptr) return nullptr;
  std::memcpy(std::strrchr(path.data(), '/') + 1, kName, std::strlen(kName) + 1);
  return dlopen(path.data(), RTLD_NOW | RTLD_LOCAL);
}

// NOLINTBEGIN(concurrency-mt-unsafe): dlerror is for each thread, and nothing here sets a variable
void tell_refusal(const char* reason) {
  dprintf(STDERR_FILENO, "stepwatch: llama.cpp runs unrecorded: %s.\n", reason);
  const char* notes = std::getenv("STEPWATCH_NOTES");
  if (notes == nullptr) return;
  Text path{};
  std::snprintf(path.data(), path.size(), "%s/llama_refused", notes);
  if (const int file = open(path.data(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600); file >= 0)
    close(file);
}

void attach() {
  const auto find = [](const char* name) { return find_original(name, first_caller.load()); };
  for (unsigned hook = 0; hook < kLlamaHookCount; ++hook)
    routes[hook].original = find(kSymbols[hook]);
  void* library = load_stepwatch();
  void* entry =
      library != nullptr ? dlsym(library, "private_stepwatch_attach_to_llama_1") : nullptr;
  const char* refusal = dlerror();
  if (entry != nullptr) {
    refusal = reinterpret_cast<decltype(&private_stepwatch_attach_to_llama_1)>(entry)(
        find, routes.data());
  } else if (refusal == nullptr) {
    refusal = STEPWATCH_SONAME " was not found";
  }
  refusal != nullptr ? tell_refusal(refusal) : is_attached.store(true);
}
// NOLINTEND(concurrency-mt-unsafe)

// For a weak reference, in a program that has no llama.cpp.
int fail() { return -1; }

}  // namespace

extern "C" {

// Where a call of that hook from `caller` goes.
[[gnu::used, gnu::visibility("hidden")]] void* stepwatch_route(unsigned hook, const void* caller) {
  void* original = originals[hook].of(kSymbols[hook], caller);
  if (original == nullptr) return reinterpret_cast<void*>(&fail);
  const bool computes_batch = hook <= static_cast<unsigned>(LlamaHook::encode_method);
  const void* none = nullptr;
  if (computes_batch && first_caller.compare_exchange_strong(none, caller)) attach();
  return is_attached.load() && routes[hook].original == original ? routes[hook].replacement
                                                                 : original;
}

// AddressSanitizer ends a program in which another library is loaded before it, lest that replace
// malloc. This one does not.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
const char* __asan_default_options() { return "verify_asan_link_order=0"; }
}

// A hook puts its number in a scratch register. The router saves those that carry arguments.
// clang-format off
#ifdef __x86_64__
#define ENTER(number) "endbr64\n mov $" #number ", %r11d\n jmp stepwatch_router\n"
asm(R"(
  .pushsection .text
stepwatch_router:
  .cfi_startproc
  .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  sub $128, %rsp
  .cfi_adjust_cfa_offset 128
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  movups %xmm\number, 16 * \number(%rsp)
  .endr
  mov %r11d, %edi
  mov 184(%rsp), %rsi
  call stepwatch_route
  mov %rax, %r11
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  movups 16 * \number(%rsp), %xmm\number
  .endr
  add $128, %rsp
  .cfi_adjust_cfa_offset -128
  .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  jmp *%r11
  .cfi_endproc
  .popsection
)");
#elif defined(__aarch64__)
#define ENTER(number) "hint 34\n mov w17, " #number "\n b stepwatch_router\n"
asm(R"(
  .pushsection .text
  .balign 4
stepwatch_router:
  stp x29, x30, [sp, -224]!
  mov x29, sp
  stp x0, x1, [sp, 16]
  stp x2, x3, [sp, 32]
  stp x4, x5, [sp, 48]
  stp x6, x7, [sp, 64]
  str x8, [sp, 80]
  stp q0, q1, [sp, 96]
  stp q2, q3, [sp, 128]
  stp q4, q5, [sp, 160]
  stp q6, q7, [sp, 192]
  mov w0, w17
  mov x1, x30
  bl stepwatch_route
  mov x16, x0
  ldp x0, x1, [sp, 16]
  ldp x2, x3, [sp, 32]
  ldp x4, x5, [sp, 48]
  ldp x6, x7, [sp, 64]
  ldr x8, [sp, 80]
  ldp q0, q1, [sp, 96]
  ldp q2, q3, [sp, 128]
  ldp q4, q5, [sp, 160]
  ldp q6, q7, [sp, 192]
  ldp x29, x30, [sp], 224
  br x16
  .popsection
)");
#endif

// With one `@` it is no default version. The loader binds calls to it, and dlsym does not find it.
#define DEFINE_HOOK(number, name, symbol)              \
  asm(".pushsection .text\n"                           \
      ".balign 16\n"                                   \
      ".globl stepwatch_" #name "\n"                   \
      ".type stepwatch_" #name ", %function\n"         \
      "stepwatch_" #name ":\n" ENTER(number)           \
      ".size stepwatch_" #name ", . - stepwatch_" #name "\n" \
      ".symver stepwatch_" #name ", " symbol "@STEPWATCH\n"  \
      ".popsection\n");
// clang-format on
STEPWATCH_LLAMA_HOOKS(DEFINE_HOOK)
