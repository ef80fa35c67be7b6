# Most of a file's compile time goes to the same standard and Abseil headers, so they are compiled
# once. clang-tidy still sees each file's own includes; it could not undo clang's flags for this, so
# clang does it only in builds with a sanitizer.

set(SCULL_COMMON_HEADERS
    <algorithm> <cmath> <functional> <map> <memory> <numeric> <optional> <set> <source_location>
    <span> <string> <variant> <vector> <absl/status/statusor.h>)

# scull_precompile(NAME [HEADERS ...] [LINK ...]) declares a target that precompiles the common
# headers and those given, with the current folder's flags.
function(scull_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LINK")
  if(NOT SCULL_PRECOMPILE OR NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR SCULL_SANITIZE))
    return()
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE absl::statusor ${arg_LINK})
  target_precompile_headers(${name} PRIVATE ${SCULL_COMMON_HEADERS} ${arg_HEADERS})
endfunction()

# scull_use_precompiled(NAME TARGET...)
function(scull_use_precompiled name)
  if(NOT TARGET ${name})
    return()
  endif()
  foreach(target ${ARGN})
    target_precompile_headers(${target} REUSE_FROM ${name})
    target_compile_options(${target} PRIVATE -fPIC)  # A program's -fPIE would not fit.
  endforeach()
endfunction()
