scull_library(serving
  PUBLIC scull::generation
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads)
target_sources(scull_serving PRIVATE ../server.cc)
# Beast and Asio are only headers, so the users of an installed Scull need none of Boost.
target_include_directories(scull_serving SYSTEM PRIVATE ${SCULL_BOOST_INCLUDE_DIR})
set_source_files_properties(routes/router.cc PROPERTIES
                            COMPILE_DEFINITIONS SCULL_VERSION="${PROJECT_VERSION}")
