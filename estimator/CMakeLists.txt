scull_library(estimator
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

# Another compiler or release may build other ops for the same model, so a checkpoint's model can be
# compared exactly only where this stamp of the code that builds programs is the same.
file(GLOB builders ../framework/*.cc ../operators/*.cc ../operators/*.h built_model.cc
     preprocessed.cc config/*.cc)
set(stamp ${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION})
foreach(file ${builders})
  file(SHA1 ${file} hash)
  string(SHA1 stamp ${stamp}${hash})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${builders})
set_source_files_properties(model_directory.cc
  PROPERTIES COMPILE_DEFINITIONS SCULL_BUILDER_STAMP="${stamp}")

add_subdirectory(config)
