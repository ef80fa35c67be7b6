scull_library(io
  FOLDERS . bytes datasets tensors viewing
  PROTOS viewing/event.proto
  PUBLIC scull::executor
  PRIVATE nlohmann_json::nlohmann_json PkgConfig::libzip PkgConfig::xxhash Threads::Threads
          ZLIB::ZLIB)

add_subdirectory(data)
add_subdirectory(hub)
add_subdirectory(formats)
add_subdirectory(quantize)
add_subdirectory(bundle)
