file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(scull ${sources})
target_link_libraries(scull PRIVATE scull::config scull_conform scull_machine absl::str_format gflags nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS SCULL_VERSION="${PROJECT_VERSION}")
if(TARGET scull_opencl)
  add_dependencies(scull scull_opencl)
endif()
add_subdirectory(bench)
add_subdirectory(conform)

add_executable(encode_rows EXCLUDE_FROM_ALL interop/encode_rows.cc)
target_link_libraries(encode_rows PRIVATE scull::config)

scull_use_precompiled(scull_precompiled scull sparse_step layer_step scaling)
