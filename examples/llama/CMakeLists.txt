# Builds alone against an installed stepwatch and llama.cpp, or as part of the source tree.
cmake_minimum_required(VERSION 3.20...3.31)
project(stepwatch_llama LANGUAGES C CXX)

if(NOT TARGET stepwatch::stepwatch)
  find_package(stepwatch REQUIRED)
endif()
if(NOT TARGET llama)
  find_package(llama REQUIRED)
endif()

add_executable(llama_generate generate.cpp)
target_link_libraries(llama_generate PRIVATE stepwatch::stepwatch llama)
