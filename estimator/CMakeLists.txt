scull_library(estimator
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

# Another compiler or release may build other ops for the same model, so a checkpoint's model can be
# compared exactly only where this stamp of the code that builds programs is the same.
file(GLOB builders ../framework/*.cc ../operators/*.cc ../operators/*.h built_model.cc
     preprocessed.cc config/*.cc)
scull_stamp(stamp ${builders})
string(SHA1 stamp ${CMAKE_CXX_COMPILER_ID}${CMAKE_CXX_COMPILER_VERSION}${stamp})
set_source_files_properties(model_directory.cc
  PROPERTIES COMPILE_DEFINITIONS SCULL_BUILDER_STAMP="${stamp}")

add_subdirectory(config)
