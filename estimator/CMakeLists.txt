scull_library(estimator
  FOLDERS .
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(config)
