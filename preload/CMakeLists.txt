# It is loaded into programs that know nothing of it, so it needs only the C library.
add_library(stepwatch_llama MODULE llama.cpp)
target_include_directories(stepwatch_llama PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(stepwatch_llama PRIVATE STEPWATCH_SONAME="${soname}")
target_compile_features(stepwatch_llama PRIVATE cxx_std_20)
target_compile_options(stepwatch_llama PRIVATE
  -O2 -fno-exceptions -fno-rtti -fno-sanitize=all -fno-lto)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/llama.map)
target_link_options(stepwatch_llama PRIVATE
  -fno-sanitize=all LINKER:--as-needed LINKER:-z,defs LINKER:--version-script=${exports})
target_link_libraries(stepwatch_llama PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(stepwatch_llama PROPERTIES LINK_DEPENDS ${exports})
add_dependencies(stepwatch stepwatch_llama)
install(TARGETS stepwatch_llama LIBRARY DESTINATION lib)
