# A host with no C++ compiler.
cmake_minimum_required(VERSION 3.22)
project(c_host LANGUAGES C)

find_package(scull 0.1 REQUIRED)

add_executable(predict predict.c)
target_link_libraries(predict PRIVATE scull::c)
