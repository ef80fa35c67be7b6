# A project of its own, which needs only Scull's installed header:
#   cmake -S examples/chip -B toy -DCMAKE_PREFIX_PATH=PREFIX && cmake --build toy
cmake_minimum_required(VERSION 3.22)
project(toy_chip LANGUAGES C)

find_path(SCULL_CHIP_INCLUDE_DIR scull/executor/chip/scull_chip.h REQUIRED)

add_library(scull_toy MODULE toy_chip.c)
target_include_directories(scull_toy PRIVATE ${SCULL_CHIP_INCLUDE_DIR})
set_target_properties(scull_toy PROPERTIES C_STANDARD 99 C_VISIBILITY_PRESET hidden)
