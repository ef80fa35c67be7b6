scull_library(estimator
  FOLDERS . forecast identity loop memory metrics reporting settings step
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(config)
