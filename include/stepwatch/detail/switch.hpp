// Compile-time switch: with STEPWATCH_DISABLE defined, recording calls compile to nothing.
#pragma once

// The two forms live in different namespaces, so that one program can hold both.
#ifdef STEPWATCH_DISABLE
#define STEPWATCH_SWITCHED compiled_out
#else
#define STEPWATCH_SWITCHED compiled_in
#endif

namespace stepwatch::inline STEPWATCH_SWITCHED {

#ifdef STEPWATCH_DISABLE
inline constexpr bool kCompiledIn = false;
#else
inline constexpr bool kCompiledIn = true;
#endif

}  // namespace stepwatch::inline STEPWATCH_SWITCHED
