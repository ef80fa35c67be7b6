# Most of a file's compile time goes to the same standard and Abseil headers, so they are compiled
# once. clang-tidy still sees each file's own includes; it could not undo clang's flags for this, so
# clang does it only in builds with a sanitizer, or with -DSCULL_PRECOMPILE=ALWAYS.

set(SCULL_COMMON_HEADERS
    <algorithm> <cmath> <functional> <map> <memory> <numeric> <optional> <set> <source_location>
    <span> <string> <variant> <vector> <absl/status/statusor.h>)

# clang refuses a header that was compiled without -pthread in a file that has it. MPI may ask for
# the flag, but only the linker needs it.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND TARGET MPI::MPI_CXX)
  get_property(mpi_options TARGET MPI::MPI_CXX PROPERTY INTERFACE_COMPILE_OPTIONS)
  string(REPLACE "-pthread" "" mpi_options "${mpi_options}")
  set_property(TARGET MPI::MPI_CXX PROPERTY INTERFACE_COMPILE_OPTIONS "${mpi_options}")
endif()

# scull_precompile(NAME [HEADERS ...] [LINK ...]) declares a target that precompiles the common
# headers and those given, with the current folder's flags.
function(scull_precompile name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "HEADERS;LINK")
  if(NOT SCULL_PRECOMPILE OR NOT (CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR SCULL_SANITIZE
                                  OR SCULL_PRECOMPILE STREQUAL "ALWAYS"))
    return()
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE absl::statusor ${arg_LINK})
  target_precompile_headers(${name} PRIVATE ${SCULL_COMMON_HEADERS} ${arg_HEADERS})
  # Without this, ccache finds no file that uses the header once it has been compiled again.
  target_compile_options(${name} PRIVATE
    "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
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
