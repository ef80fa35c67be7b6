scull_library(io
  PUBLIC scull::executor
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip PkgConfig::xxhash Threads::Threads
          ZLIB::ZLIB)

add_subdirectory(formats)
