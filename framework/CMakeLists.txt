scull_library(framework
  PUBLIC absl::status absl::statusor absl::strings
  PRIVATE glog::glog PkgConfig::xxhash)
