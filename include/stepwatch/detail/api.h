/* Symbol visibility, shared by the C and C++ headers. */
#ifndef STEPWATCH_DETAIL_API_H
#define STEPWATCH_DETAIL_API_H

#define STEPWATCH_API __attribute__((visibility("default")))
#define STEPWATCH_ALWAYS_INLINE inline __attribute__((always_inline))

#endif
