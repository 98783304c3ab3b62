find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
nanobind_add_module(_core NB_SUPPRESS_WARNINGS NB_DOMAIN stepwatch ${sources})
# nanobind compiles for size, which suits all but the hot calls. These stay units of their own.
set_source_files_properties(
  auto/hooks.cpp recording/arguments.cpp recording/recording.cpp recording/section.cpp
  torch/counter.cpp torch/abi.cpp torch/operator_timer.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-plt")
if(STEPWATCH_UNITY)
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(REGEX REPLACE "/.*" "" folder "${folder}")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP core_${folder})
  endforeach()
  set_source_files_properties(stacks/python_layout.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()
target_include_directories(_core PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(_core PRIVATE stepwatch)
set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/lib")

nanobind_add_stub(_core_stub MODULE _core OUTPUT _core.pyi INCLUDE_PRIVATE DEPENDS _core
  PYTHON_PATH $<TARGET_FILE_DIR:_core> PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)

install(TARGETS _core LIBRARY DESTINATION .)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_core.pyi DESTINATION .)
