scull_library(estimator
  FOLDERS . config
  PUBLIC scull::io
  PRIVATE nlohmann_json::nlohmann_json)
