# A library of its own, so that a host that needs no other tool's models links none of it.
scull_library(formats
  FOLDERS . rules onnx caffe export
  PROTOS caffe/caffe.proto caffe/caffe2.proto onnx/onnx.proto
  PUBLIC scull::io
  PRIVATE nlohmann_json::nlohmann_json)
