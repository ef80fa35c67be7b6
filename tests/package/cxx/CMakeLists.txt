# A host that takes Scull from a git repository if SCULL_URL is set, or else from where it is installed.
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

if(SCULL_URL)
  include(FetchContent)
  FetchContent_Declare(scull GIT_REPOSITORY ${SCULL_URL} GIT_TAG ${SCULL_TAG})
  FetchContent_MakeAvailable(scull)
else()
  find_package(scull 0.1 REQUIRED)
endif()

add_executable(main_job main_job.cc)
target_link_libraries(main_job PRIVATE scull::estimator)
