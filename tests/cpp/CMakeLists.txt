enable_language(C)
find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
add_executable(stepwatch_tests ${sources} c_user.c compiled_out.cpp)
target_link_libraries(stepwatch_tests PRIVATE stepwatch_objects GTest::gmock GTest::gtest_main)
target_compile_options(stepwatch_tests PRIVATE $<$<CONFIG:Release>:-O1>)
if(STEPWATCH_UNITY)
  set_target_properties(stepwatch_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
  set_source_files_properties(c_user.c compiled_out.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
# Each test has a process of its own. A forked child starts its capture's thread, as it must.
gtest_discover_tests(stepwatch_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES TIMEOUT 300 ENVIRONMENT TSAN_OPTIONS=die_after_fork=0:halt_on_error=1)

# Links without the library, which shows that no recording call is left.
add_executable(compiled_out_alone compiled_out.cpp compiled_out.c)
target_include_directories(compiled_out_alone PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(compiled_out_alone PRIVATE cxx_std_20)
target_compile_options(compiled_out_alone PRIVATE -O0)
add_test(NAME CompiledOut.NeedsNoLibrary COMMAND compiled_out_alone)

# Each public header compiles alone.
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/stepwatch/*.hpp)
if(NOT STEPWATCH_SANITIZE)
  add_test(NAME Headers.CompileAlone COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -w
    -I${PROJECT_SOURCE_DIR}/include -xc++ ${headers})
endif()
