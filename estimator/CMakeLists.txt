scull_library(estimator
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(config)
