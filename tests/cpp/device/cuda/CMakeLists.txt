# Each of these programs meets a different libcuda.so.1.
function(add_cuda_double_tests name)
  add_library(${name}_driver SHARED ../../doubles/cuda_driver.cpp)
  target_compile_features(${name}_driver PRIVATE cxx_std_20)
  target_compile_definitions(${name}_driver PUBLIC ${ARGN})
  target_include_directories(${name}_driver SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(${name}_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${name})
  add_test_program(${name}_tests "${name}." cuda_test.cpp)
  target_link_libraries(${name}_tests PRIVATE ${name}_driver)
endfunction()

add_cuda_double_tests(cuda_13)
if(NOT STEPWATCH_SANITIZE)
  add_cuda_double_tests(cuda_11 OLD_DRIVER)
endif()

# Not every toolkit has it. PyPI's nvidia-nvml-dev does.
file(GLOB nvml_wheels ${PROJECT_SOURCE_DIR}/.venv/lib/python*/site-packages/nvidia/*/include)
find_path(nvml_headers nvml.h REQUIRED HINTS ${CUDAToolkit_INCLUDE_DIRS} ${nvml_wheels})
add_library(nvml_double SHARED ../../doubles/nvml.cpp)
target_compile_features(nvml_double PRIVATE cxx_std_20)
target_include_directories(nvml_double SYSTEM PRIVATE ${nvml_headers})
set_target_properties(nvml_double PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY nvml)
add_test_program(nvml_tests "" nvml_test.cpp)
target_link_libraries(nvml_tests PRIVATE nvml_double cuda_13_driver)

find_library(stub_library cuda NO_DEFAULT_PATH REQUIRED PATH_SUFFIXES stubs
  PATHS ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_TARGET_DIR}/lib ${CUDAToolkit_BIN_DIR}/../lib64)
add_test_program(cuda_stub_tests "" stub_test.cpp)
target_compile_definitions(cuda_stub_tests PRIVATE STUB_LIBRARY="${stub_library}")

# The Python tests build their own; this one is for the linter.
add_library(nvtx_tool MODULE EXCLUDE_FROM_ALL ../../doubles/nvtx_tool.cpp)
target_include_directories(nvtx_tool SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
