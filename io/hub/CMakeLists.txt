if(SCULL_WITH_HUB)
  scull_library(hub
    EXCEPT without_hub
    PUBLIC scull::framework
    PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  target_include_directories(scull_hub SYSTEM PRIVATE ${libcrypto_INCLUDE_DIRS} ${libcurl_INCLUDE_DIRS})
  set_source_files_properties(http.cc PROPERTIES COMPILE_DEFINITIONS SCULL_VERSION="${PROJECT_VERSION}")
else()
  scull_library(hub
    EXCEPT "(cache|checksum|client|download|fetch_model|http|listing|needed_files|waiting)"
    PUBLIC scull::framework)
endif()
scull_compile_quickly(scull_hub)
