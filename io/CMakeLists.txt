scull_library(io
  PUBLIC scull::framework
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip PkgConfig::xxhash Threads::Threads
          ZLIB::ZLIB)
