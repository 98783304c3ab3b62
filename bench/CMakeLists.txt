find_package(benchmark REQUIRED)
find_package(OpenCL REQUIRED)
find_package(prometheus-cpp REQUIRED)

add_library(bench_library SHARED library.cpp)
target_link_libraries(bench_library PRIVATE stepwatch benchmark::benchmark)

add_library(bench_ratios STATIC ratios.cpp)
target_compile_features(bench_ratios PUBLIC cxx_std_20)
target_link_libraries(bench_ratios PUBLIC benchmark::benchmark)

add_executable(bench_sections sections.cpp)
target_link_libraries(bench_sections PRIVATE stepwatch bench_library bench_ratios prometheus-cpp::core)

add_executable(bench_device device.cpp)
target_link_libraries(bench_device PRIVATE stepwatch bench_ratios OpenCL::OpenCL)

add_executable(bench_memory memory.cpp)
target_link_libraries(bench_memory PRIVATE stepwatch)

add_executable(bench_background background.cpp)
target_link_libraries(bench_background PRIVATE stepwatch)

add_executable(bench_slowdowns slowdown_trials.cpp)
target_link_libraries(bench_slowdowns PRIVATE stepwatch)

add_executable(bench_creeps creep_trials.cpp)
target_link_libraries(bench_creeps PRIVATE stepwatch)

add_executable(bench_write_ranks write_ranks.cpp)
target_link_libraries(bench_write_ranks PRIVATE stepwatch)

# What most users compile with, and no kinder to the inline path than Release's -O3.
foreach(target bench_library bench_sections bench_device)
  target_compile_options(${target} PRIVATE -O2)
endforeach()

enable_language(C)  # llama.cpp's package asks for it
find_package(llama QUIET)
if(llama_FOUND)
  add_executable(bench_llama llama.cpp)
  target_link_libraries(bench_llama PRIVATE stepwatch::stepwatch llama)
endif()
