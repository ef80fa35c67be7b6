cmake_minimum_required(VERSION 3.22)
project(scull VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Trains and ships neural networks from C++ or a config file")

option(SCULL_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(SCULL_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(SCULL_INSTALL "Add Scull to what cmake --install writes" ${PROJECT_IS_TOP_LEVEL})
option(SCULL_WITH_OPENCL "Build the OpenCL plug-in, if OpenCL and CLBlast are installed" ON)
option(SCULL_WITH_MPI "Train on several processes, if MPI is installed" ON)
option(SCULL_WITH_IMPORTERS "Read ONNX, Caffe and Caffe2 models, and write ONNX" ON)
option(SCULL_WITH_IMAGE_CODECS "Read PNG, JPEG and WebP images" ON)
option(SCULL_WITH_WORKBOOKS "Read .xlsx workbooks" ON)
option(SCULL_WITH_PARQUET "Read Parquet files, if Apache Arrow is installed" ON)
option(SCULL_WARNINGS_AS_ERRORS "Treat compiler warnings as errors" OFF)
option(SCULL_PRECOMPILE "Precompile the common headers" ${PROJECT_IS_TOP_LEVEL})
set(SCULL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/precompiled.cmake)
include(cmake/targets.cmake)

scull_precompile(scull_precompiled)

foreach(folder framework operators executor io estimator estimator/c)
  add_subdirectory(${folder})
endforeach()
if(PROJECT_IS_TOP_LEVEL OR SCULL_INSTALL)
  add_subdirectory(tools)
else()
  add_subdirectory(tools EXCLUDE_FROM_ALL)  # A host builds the command only if it asks for it.
endif()

if(SCULL_INSTALL)
  include(cmake/install.cmake)
endif()

if(SCULL_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(SCULL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
