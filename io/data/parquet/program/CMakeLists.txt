# The only target that sees Arrow's headers and libraries; ../open_parquet.cc says why.
add_executable(scull-parquet main.cc value_text.cc)
set_target_properties(scull-parquet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/scull)
target_include_directories(scull-parquet PRIVATE ${SCULL_INCLUDE_DIR})
target_include_directories(scull-parquet SYSTEM PRIVATE ${SCULL_ARROW_INCLUDE_DIR})
target_link_libraries(scull-parquet PRIVATE ${SCULL_PARQUET_LIBRARY} ${SCULL_ARROW_LIBRARY}
                                            nlohmann_json::nlohmann_json)
# Arrow finds its own dependencies when it is loaded, among them a C++ runtime that may be newer than
# the linker's. The old form of run path applies to them all, and comes before LD_LIBRARY_PATH.
cmake_path(GET SCULL_ARROW_LIBRARY PARENT_PATH arrow_folder)
target_link_options(scull-parquet PRIVATE LINKER:--allow-shlib-undefined LINKER:--disable-new-dtags)
set_target_properties(scull-parquet PROPERTIES BUILD_RPATH ${arrow_folder} INSTALL_RPATH ${arrow_folder})
if(SCULL_SANITIZE)  # A sanitizer's address space would not fit the program's limit on memory.
  target_compile_options(scull-parquet PRIVATE -fno-sanitize=all)
  target_link_options(scull-parquet PRIVATE -fno-sanitize=all)
endif()

if(SCULL_INSTALL)
  # Only on request, because it needs Arrow to stay where it is, which a .deb cannot promise.
  install(TARGETS scull-parquet RUNTIME DESTINATION lib/scull COMPONENT parquet EXCLUDE_FROM_ALL)
endif()
