// libFuzzer's way into the reader. It writes to the folder "files", which must exist.
#include "read_anything.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  stepwatch::test::read_anything({bytes, size}, "files");
  return 0;
}
