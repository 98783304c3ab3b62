# Gives the shared library its versioned name.
if(NOT SKBUILD)
  set_target_properties(stepwatch PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${soversion})
  return()
endif()

# A wheel cannot hold a symbolic link, and a second copy of the library would be a second recorder.
# So the library is the file libstepwatch.so, which -lstepwatch and ctypes need. The file that has
# the versioned name is an empty library that depends on it.
set_target_properties(stepwatch PROPERTIES NO_SONAME ON)
target_link_options(stepwatch PRIVATE LINKER:-soname,${soname})

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
# Linking against the library itself would record its versioned name.
add_library(stepwatch_plain_name SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
set_target_properties(stepwatch_plain_name PROPERTIES
  OUTPUT_NAME stepwatch LIBRARY_OUTPUT_DIRECTORY plain_name)

add_library(stepwatch_versioned_name SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(stepwatch_versioned_name PRIVATE
  -Wl,--push-state,--no-as-needed stepwatch_plain_name -Wl,--pop-state)
set_target_properties(stepwatch_versioned_name PROPERTIES
  OUTPUT_NAME stepwatch SUFFIX .so.${soversion} INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
add_dependencies(stepwatch stepwatch_versioned_name)
install(TARGETS stepwatch_versioned_name LIBRARY DESTINATION lib)
