// The toolkit's stub: a real libcuda.so.1, with every real symbol and no driver behind it.
#include <dlfcn.h>

#include "support.hpp"

namespace stepwatch::test {
namespace {

TEST(CudaStub, HasEverySymbolAndIsNamedAsTheCause) {
  ASSERT_NE(dlopen(STUB_LIBRARY, RTLD_NOW), nullptr);
  EXPECT_THAT(error_of([] { return cuda_stream(); }), HasSubstr("the toolkit's stub"));
}

}  // namespace
}  // namespace stepwatch::test
