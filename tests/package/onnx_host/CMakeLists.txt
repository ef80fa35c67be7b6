# A host that has protobuf and ONNX of its own, and finds them before Scull.
cmake_minimum_required(VERSION 3.22)
project(onnx_host LANGUAGES CXX)

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
find_package(scull 0.1 REQUIRED)

add_executable(onnx_host onnx_host.cc)
target_link_libraries(onnx_host PRIVATE onnx onnx_proto protobuf::libprotobuf scull::config)
