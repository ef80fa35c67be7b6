file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(scull ${sources})
target_link_libraries(scull PRIVATE scull::config absl::str_format gflags nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS SCULL_VERSION="${PROJECT_VERSION}")
