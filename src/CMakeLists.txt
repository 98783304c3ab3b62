find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)

# Apart from the library, so that the tests can reach what it hides.
add_library(stepwatch_objects OBJECT ${sources})
target_include_directories(stepwatch_objects PUBLIC ${PROJECT_SOURCE_DIR}/include .)
target_compile_features(stepwatch_objects PUBLIC cxx_std_20)
target_link_libraries(stepwatch_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(stepwatch_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# Parsing the standard library is most of the build, so each layer is compiled as one unit.
if(STEPWATCH_UNITY)
  set_target_properties(stepwatch_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    string(REGEX MATCH "^[^/]+" group ${source})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endif()
target_compile_options(stepwatch_objects PRIVATE $<$<CONFIG:Release>:-O2>)
# A debug build must not measure, and remember, a lower peak.
set_source_files_properties(peaks/measure/measure_kernels.cpp PROPERTIES COMPILE_OPTIONS -O2)

# Written while configuring, so that the linter finds it without a build.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS peaks/device_peaks.csv)
file(READ peaks/device_peaks.csv device_peaks)
file(CONFIGURE OUTPUT generated/device_peaks.inc CONTENT [[R"csv(@device_peaks@)csv"]] @ONLY)
target_include_directories(stepwatch_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

if(STEPWATCH_SHARED)
  add_library(stepwatch SHARED $<TARGET_OBJECTS:stepwatch_objects>)
  # Its thread and its exit handlers must outlive a dlclose.
  target_link_options(stepwatch PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  include(${PROJECT_SOURCE_DIR}/cmake/soname.cmake)
else()
  add_library(stepwatch STATIC $<TARGET_OBJECTS:stepwatch_objects>)
endif()
add_library(stepwatch::stepwatch ALIAS stepwatch)
target_include_directories(stepwatch PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_compile_features(stepwatch PUBLIC cxx_std_20)
target_link_libraries(stepwatch PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
