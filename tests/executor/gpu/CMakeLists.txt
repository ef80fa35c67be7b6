# The tests in this folder run on each GPU back end that is built, as OpenCl.Gpu.* and Cuda.Gpu.*.
if(NOT SCULL_HAS_OPENCL AND NOT SCULL_HAS_CUDA)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(gpu_cases OBJECT ${sources})
target_link_libraries(gpu_cases PUBLIC scull::estimator GTest::gmock)
scull_use_precompiled(tests_precompiled gpu_cases)

# Declares NAME_test, with the sources in the folder of that name.
function(scull_gpu_test name prefix)
  file(GLOB own CONFIGURE_DEPENDS ${name}/*.cc)
  add_executable(${name}_test ${own})
  target_link_libraries(${name}_test PRIVATE gpu_cases GTest::gtest_main ${ARGN})
  target_compile_definitions(${name}_test PRIVATE
    SCULL_TEST_CACHES="${PROJECT_BINARY_DIR}/opencl-caches")
  add_dependencies(${name}_test scull_${name})
  scull_use_precompiled(tests_precompiled ${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST TEST_PREFIX ${prefix}. PROPERTIES TIMEOUT 300)
endfunction()

if(SCULL_HAS_OPENCL)
  scull_gpu_test(opencl OpenCl PkgConfig::clblast PkgConfig::OpenCL)
endif()

# It needs a GPU, so it is built only when it is named, and ctest does not run it.
if(SCULL_HAS_CUDA)
  add_executable(cuda_hardware_test EXCLUDE_FROM_ALL cuda_hardware/fixture.cc)
  target_link_libraries(cuda_hardware_test PRIVATE gpu_cases GTest::gtest_main)
  add_dependencies(cuda_hardware_test scull_cuda)
  scull_use_precompiled(tests_precompiled cuda_hardware_test)
endif()

# The double's threads switch stacks, which the sanitizers cannot follow.
if(SCULL_HAS_CUDA AND NOT SCULL_SANITIZE)
  set(folder ${PROJECT_BINARY_DIR}/cuda-double)
  # Declares libNAME.so.VERSION, from those files of cuda/double.
  function(scull_double name version)
    list(TRANSFORM ARGN PREPEND cuda/double/)
    add_library(double_${name} SHARED ${ARGN})
    set_target_properties(double_${name} PROPERTIES
      OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${folder})
    target_include_directories(double_${name} PRIVATE ${SCULL_INCLUDE_DIR})
    target_include_directories(double_${name} SYSTEM PUBLIC ${SCULL_CUDA_INCLUDE_DIRS})
    target_compile_options(double_${name} PRIVATE -O1)
    # The plug-in asks for these by name, so a program must load them though it calls none.
    target_link_options(double_${name} INTERFACE LINKER:--no-as-needed)
    target_link_libraries(double_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
    if(NOT name STREQUAL cuda)
      target_link_libraries(double_${name} PRIVATE double_cuda)
    endif()
  endfunction()
  scull_double(cuda 1 driver.cc grid.cc machine.cc)
  scull_double(nvrtc ${SCULL_CUDA_MAJOR} nvrtc.cc)
  scull_double(cublasLt ${SCULL_CUDA_MAJOR} blas.cc)
  scull_double(cudnn 9 dnn.cc operations.cc)
  target_compile_definitions(double_nvrtc PRIVATE
    SCULL_REAL_NVRTC="${SCULL_NVRTC_LIBRARY}" SCULL_CXX="${CMAKE_CXX_COMPILER}")

  scull_gpu_test(cuda Cuda double_cuda double_nvrtc double_cublasLt double_cudnn)
  add_dependencies(cuda_test scull)
  target_compile_definitions(cuda_test PRIVATE
    SCULL_COMMAND="$<TARGET_FILE:scull>" SCULL_CUDA_DOUBLE="${folder}")
endif()
