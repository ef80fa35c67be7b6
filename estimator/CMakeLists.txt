scull_library(estimator
  FOLDERS . forecast identity loop memory metrics predictions reporting settings shapes step
  EXCEPT generator server
  PUBLIC scull::data
  PRIVATE nlohmann_json::nlohmann_json)

add_subdirectory(generation)
add_subdirectory(config)
if(SCULL_WITH_SERVER)
  add_subdirectory(serving)
endif()
