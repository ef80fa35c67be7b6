if(SCULL_WITH_IMAGE_CODECS)
  set(left_out without_codecs)
  set(optional JPEG::JPEG PkgConfig::libexif PkgConfig::libwebp PkgConfig::libwebpdemux PNG::PNG)
else()
  set(left_out "decode_(image|jpeg|png|webp)" encode_png)
  set(optional "")
endif()
if(SCULL_WITH_WORKBOOKS)
  list(APPEND left_out without_workbooks)
  list(APPEND optional PkgConfig::expat)
else()
  list(APPEND left_out "workbooks/(number_formats|open_workbook|package|workbook)")
endif()

scull_library(data
  FOLDERS . * chat/jinja chat/jinja/*
  EXCEPT ${left_out}
  PUBLIC scull::io
  PRIVATE absl::time Iconv::Iconv nlohmann_json::nlohmann_json PkgConfig::uchardet PkgConfig::utf8proc
          PkgConfig::xxhash TBB::tbb ${CMAKE_DL_LIBS} ${optional})
# A test displaces these files with their stand-ins, which it can do only if each is an object alone.
file(GLOB displaced images/decode_*.cc images/encode_png.cc workbooks/open_workbook.cc)
set_source_files_properties(${displaced} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(scull_data SYSTEM PRIVATE ${oniguruma_INCLUDE_DIRS})

if(SCULL_HAS_PARQUET)
  add_subdirectory(parquet/program)
  if(NOT PROJECT_IS_TOP_LEVEL)  # A host finds the program through its run path, as it does a plug-in.
    target_link_options(scull_data INTERFACE
      "$<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}/lib/scull>")
  endif()
endif()
