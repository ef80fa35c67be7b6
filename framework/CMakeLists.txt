scull_library(framework
  PROTOS program.proto
  PUBLIC absl::status absl::statusor absl::strings
  PRIVATE glog::glog PkgConfig::xxhash)
