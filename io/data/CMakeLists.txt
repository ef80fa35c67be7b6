if(SCULL_WITH_IMAGE_CODECS)
  set(left_out without_codecs)
  set(codecs JPEG::JPEG PkgConfig::libexif PNG::PNG)
else()
  set(left_out "decode_(image|jpeg|png)")
  set(codecs "")
endif()

scull_library(data
  EXCEPT ${left_out}
  PUBLIC scull::io
  PRIVATE Iconv::Iconv nlohmann_json::nlohmann_json PkgConfig::utf8proc PkgConfig::xxhash TBB::tbb
          ${codecs})
