scull_library(data
  PUBLIC scull::io
  PRIVATE Iconv::Iconv JPEG::JPEG nlohmann_json::nlohmann_json PkgConfig::libexif
          PkgConfig::utf8proc PkgConfig::xxhash PNG::PNG TBB::tbb)
