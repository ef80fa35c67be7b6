# The GPU plug-ins. They share the generator of kernels, and link none of Scull's libraries.
if(NOT SCULL_HAS_OPENCL AND NOT SCULL_HAS_CUDA)
  return()
endif()

file(GLOB shared_sources CONFIGURE_DEPENDS codegen/*.cc codegen/*/*.cc support/*.cc)
add_library(scull_gpu_shared OBJECT ${shared_sources})
target_include_directories(scull_gpu_shared PUBLIC ${SCULL_INCLUDE_DIR})
scull_join_sources(scull_gpu_shared)

# Declares libscull_NAME.so, from the sources in the folder of that name.
function(scull_gpu_plugin name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(scull_${name} MODULE ${sources})
  scull_join_sources(scull_${name})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/support/exports.map)
  set_target_properties(scull_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/scull
    LINK_DEPENDS ${exports})
  target_link_libraries(scull_${name} PRIVATE scull_gpu_shared Threads::Threads)
  target_link_options(scull_${name} PRIVATE LINKER:--version-script=${exports})
  if(SCULL_INSTALL)
    install(TARGETS scull_${name} LIBRARY DESTINATION lib/scull)
  endif()
endfunction()

if(SCULL_HAS_OPENCL)
  scull_gpu_plugin(opencl)
  target_compile_definitions(scull_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
  target_link_libraries(scull_opencl PRIVATE PkgConfig::clblast PkgConfig::OpenCL)
endif()

# It loads NVIDIA's libraries when it is used, so that it can say which one is missing. After the
# usual places, it looks in the toolkit that it was built with.
if(SCULL_HAS_CUDA)
  scull_gpu_plugin(cuda)
  target_include_directories(scull_cuda SYSTEM PRIVATE ${SCULL_CUDA_INCLUDE_DIRS})
  target_link_libraries(scull_cuda PRIVATE ${CMAKE_DL_LIBS})
  # A run path that CMake must rewrite gets an empty entry, which stands for the current folder.
  set_target_properties(scull_cuda PROPERTIES
    INSTALL_RPATH ${SCULL_CUDA_LIBRARY_DIR} BUILD_WITH_INSTALL_RPATH ON)
endif()
