# Needs Clang, and STEPWATCH_SANITIZE with fuzzer-no-link.
add_executable(read_fuzzer EXCLUDE_FROM_ALL read_fuzzer.cpp)
target_link_libraries(read_fuzzer PRIVATE stepwatch_objects)
target_link_options(read_fuzzer PRIVATE -fsanitize=fuzzer)
