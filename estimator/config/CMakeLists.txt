# A library of its own, so that a host that writes its models in C++ needs no YAML parser.
scull_library(config
  PROTOS config.proto
  PUBLIC scull::estimator scull::formats scull::generation
  PRIVATE nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
scull_compile_quickly(scull_config)
