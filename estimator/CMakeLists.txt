scull_library(estimator
  PUBLIC scull::io
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(config)
