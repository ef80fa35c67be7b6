if(NOT SCULL_HAS_OPENCL)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cc ../codegen/*.cc)
add_library(scull_opencl MODULE ${sources})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(scull_opencl PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/scull
  LINK_DEPENDS ${exports})
target_compile_definitions(scull_opencl PRIVATE CL_TARGET_OPENCL_VERSION=120)
target_include_directories(scull_opencl PRIVATE ${SCULL_INCLUDE_DIR})
target_link_libraries(scull_opencl PRIVATE PkgConfig::clblast PkgConfig::OpenCL Threads::Threads)
target_link_options(scull_opencl PRIVATE LINKER:--version-script=${exports})
if(SCULL_INSTALL)
  install(TARGETS scull_opencl LIBRARY DESTINATION lib/scull)
endif()
