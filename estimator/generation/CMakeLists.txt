# A library of its own, because the rest of the estimator needs no importer.
scull_library(generation
  FOLDERS .
  PUBLIC scull::estimator scull::formats
  PRIVATE nlohmann_json::nlohmann_json)
target_sources(scull_generation PRIVATE ../generator.cc)
