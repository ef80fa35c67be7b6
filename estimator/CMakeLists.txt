scull_library(estimator
  FOLDERS . forecast identity loop memory metrics reporting settings shapes step
  EXCEPT generator
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(generation)
add_subdirectory(config)
