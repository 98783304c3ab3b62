# Builds alone against an installed stepwatch, or as part of the source tree.
cmake_minimum_required(VERSION 3.20...3.31)
project(stepwatch_examples LANGUAGES CXX)

if(NOT TARGET stepwatch::stepwatch)
  find_package(stepwatch REQUIRED)
endif()

add_executable(tiny_lm tiny_lm/train.cpp)
target_link_libraries(tiny_lm PRIVATE stepwatch::stepwatch)

if(EXISTS "${llama_DIR}")
  add_subdirectory(llama)
endif()
