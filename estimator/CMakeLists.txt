scull_library(estimator
  FOLDERS . identity loop memory metrics reporting step
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(config)
