find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# Test code is mostly assertions: optimising it costs far more time than it saves.
add_compile_options(-O0)
scull_precompile(tests_precompiled HEADERS <gmock/gmock.h> LINK GTest::gmock)

# The tests of a part that this build lacks are left out, or skipped.
set(left_out "")
set(codecs JPEG::JPEG PNG::PNG PkgConfig::libwebp)
if(NOT SCULL_WITH_IMAGE_CODECS)
  set(left_out ${CMAKE_CURRENT_SOURCE_DIR}/io/data/images/image_test.cc)
  set(codecs "")
endif()

# These subfolders are not part of their parent's program.
set(built_apart estimator/c estimator/generation estimator/serving
                executor/cpu/kernels executor/gpu io/data io/formats io/formats/export
                io/formats/gguf io/hub io/quantize tools/chips)

# scull_test(NAME FOLDER LIBRARY...) declares one test program from every .cc file in and below
# FOLDER, except those that are built apart, those of op_cases and those left out.
function(scull_test name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  foreach(other ${built_apart})
    if(other MATCHES "^${folder}/")
      list(FILTER sources EXCLUDE REGEX "/tests/${other}/")
    endif()
  endforeach()
  list(REMOVE_ITEM sources "" ${op_case_sources} ${left_out})
  if(NOT sources)
    return()
  endif()
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  scull_use_precompiled(tests_precompiled ${name})
  scull_join_sources(${name})
  # Even listing the devices makes PoCL write to its cache.
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300
                       ENVIRONMENT POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/opencl-caches/pocl)
endfunction()

scull_test(kernels_test executor/cpu/kernels scull::kernels hwy::hwy Threads::Threads)

scull_test(framework_test framework scull::executor)
scull_test(executor_test executor scull::executor scull::kernels TBB::tbb)

# The ops' records, the catalogue's fixtures and their harness.
file(GLOB op_case_sources CONFIGURE_DEPENDS operators/*.cc)
list(FILTER op_case_sources EXCLUDE REGEX "_test\\.cc$")
add_library(op_cases OBJECT ${op_case_sources})
target_link_libraries(op_cases PUBLIC scull_conform scull::io nlohmann_json::nlohmann_json GTest::gmock)
scull_use_precompiled(tests_precompiled op_cases)
target_compile_definitions(op_cases
  PRIVATE SCULL_FIXTURES_DIR="${CMAKE_CURRENT_SOURCE_DIR}/operators/fixtures/expected")

scull_test(operators_test operators op_cases scull::kernels)
target_sources(operators_test PRIVATE executor/cpu/kernels/harness.cc)
set_property(SOURCE operators/ops_page_test.cc APPEND PROPERTY COMPILE_DEFINITIONS
             SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

scull_test(io_test io scull::io PkgConfig::xxhash ZLIB::ZLIB)

scull_test(data_test io/data scull::data ${codecs} ZLIB::ZLIB)
set(table_formats SCULL_HAS_PARQUET=$<BOOL:${SCULL_HAS_PARQUET}>
                  SCULL_WITH_WORKBOOKS=$<BOOL:${SCULL_WITH_WORKBOOKS}>)
target_compile_definitions(data_test PRIVATE ${table_formats} SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
if(SCULL_HAS_PARQUET)
  add_dependencies(data_test scull-parquet)
endif()

if(SCULL_WITH_IMPORTERS)
  scull_test(formats_test io/formats scull::config nlohmann_json::nlohmann_json protobuf::libprotobuf)
  target_include_directories(formats_test SYSTEM PRIVATE ${SCULL_GENERATED_DIR})
  target_compile_definitions(formats_test PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # The helpers of different formats share names, with each other and with the importer's internals.
  set_property(TARGET formats_test PROPERTY UNITY_BUILD OFF)

  # Exports the ops' records and the catalogue's fixtures.
  scull_test(export_test io/formats/export scull::formats scull::estimator op_cases protobuf::libprotobuf)
  target_include_directories(export_test SYSTEM PRIVATE ${SCULL_GENERATED_DIR})

  scull_test(generation_test estimator/generation scull::generation nlohmann_json::nlohmann_json)
  target_compile_definitions(generation_test PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

  scull_test(gguf_test io/formats/gguf scull::formats nlohmann_json::nlohmann_json)
  target_compile_definitions(gguf_test PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()

if(SCULL_WITH_SERVER AND SCULL_WITH_IMPORTERS AND SCULL_WITH_IMAGE_CODECS)
  scull_test(serving_test estimator/serving scull::serving nlohmann_json::nlohmann_json)
  target_compile_definitions(serving_test PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()

if(SCULL_WITH_HUB)
  scull_test(hub_test io/hub scull::hub PkgConfig::libcrypto Threads::Threads)
endif()

# What stands in for the optional parts is tested in every build: these files displace the real ones.
scull_test(options_test options scull::data)
target_sources(options_test PRIVATE ../io/data/images/without_codecs.cc
                                    ../io/data/workbooks/without_workbooks.cc
                                    ../io/formats/absent/without_importers.cc
                                    ../io/hub/without_hub.cc)

scull_test(estimator_test estimator scull::config)
target_sources(estimator_test PRIVATE executor/chip/mock_chip.cc)

scull_test(quantize_test io/quantize scull::quantize scull::estimator)

scull_test(c_test estimator/c scull_c_objects nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(c_test PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  SCULL_WITH_C_CONFIGS=$<BOOL:${SCULL_WITH_C_CONFIGS}>
  SCULL_WITH_IMAGE_CODECS=$<BOOL:${SCULL_WITH_IMAGE_CODECS}>
  SCULL_WITH_IMPORTERS=$<BOOL:${SCULL_WITH_IMPORTERS}>)
add_test(NAME CApi.TheLibraryExportsTheHeadersFunctionsAndNothingElse
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:scull_c>
                 -DHEADER=${PROJECT_SOURCE_DIR}/estimator/c/scull.h
                 -P ${CMAKE_CURRENT_SOURCE_DIR}/estimator/c/exports_test.cmake)

# Built by races/check.sh; elsewhere it is here for the linter.
add_executable(races_test EXCLUDE_FROM_ALL races/races_test.cc)
target_link_libraries(races_test PRIVATE scull::quantize scull::estimator GTest::gmock GTest::gtest_main)

add_subdirectory(executor/gpu)

# The tools' tests run the command and the examples.
scull_test(tools_test tools scull::estimator scull_conform nlohmann_json::nlohmann_json ${codecs})
target_sources(tools_test PRIVATE executor/chip/mock_chip.cc)
target_link_libraries(tools_test PRIVATE scull::quantize ZLIB::ZLIB)
set_property(SOURCE tools/table_formats_test.cc APPEND PROPERTY COMPILE_DEFINITIONS ${table_formats})
set_property(SOURCE tools/commands/serve_test.cc tools/pairs/pairs_test.cc APPEND PROPERTY COMPILE_DEFINITIONS
             SCULL_WITH_SERVER=$<BOOL:${SCULL_WITH_SERVER}>)
add_dependencies(tools_test scull make_data custom_layer lenet)
target_compile_definitions(tools_test PRIVATE SCULL_COMMAND="$<TARGET_FILE:scull>"
                                              SCULL_MAKE_DATA="$<TARGET_FILE:make_data>"
                                              SCULL_CUSTOM_LAYER="$<TARGET_FILE:custom_layer>"
                                              SCULL_WITH_IMAGE_CODECS=$<BOOL:${SCULL_WITH_IMAGE_CODECS}>
                                              SCULL_WITH_IMPORTERS=$<BOOL:${SCULL_WITH_IMPORTERS}>
                                              SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
set_property(SOURCE tools/commands/ship_test.cc tools/default_recipe_test.cc
  tools/pairs/pairs_test.cc APPEND PROPERTY COMPILE_DEFINITIONS
  SCULL_CXX="${CMAKE_CXX_COMPILER}" SCULL_NM="${CMAKE_NM}" SCULL_SANITIZE="${SCULL_SANITIZE}")
set_property(SOURCE tools/conform/conform_test.cc tools/pairs/pairs_test.cc
  APPEND PROPERTY COMPILE_DEFINITIONS
  SCULL_HAS_OPENCL=$<BOOL:${SCULL_HAS_OPENCL}> SCULL_TEST_CACHES="${PROJECT_BINARY_DIR}/opencl-caches")
if(SCULL_HAS_OPENCL)
  add_dependencies(tools_test scull_opencl)
endif()
set_property(SOURCE tools/ranks_test.cc tools/pairs/pairs_test.cc tools/model_directory_test.cc
  tools/language/language_jobs_test.cc
  APPEND PROPERTY COMPILE_DEFINITIONS
  SCULL_MPIRUN="$<$<BOOL:${SCULL_HAS_MPI}>:${MPIEXEC_EXECUTABLE}>" SCULL_LENET="$<TARGET_FILE:lenet>")
add_subdirectory(tools/chips)
if(SCULL_WITH_IMPORTERS AND SCULL_WITH_IMAGE_CODECS AND SCULL_WITH_WORKBOOKS AND SCULL_WITH_HUB
   AND SCULL_WITH_SERVER)
  add_subdirectory(fuzz)
endif()

if(SCULL_INSTALL)
  add_test(NAME Install.PublicHeadersNeedNoOthers
           COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/package/headers_test.cmake)
  add_test(NAME Install.TheManualsLinksLeadSomewhere
           COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/package/docs_test.cmake)
endif()

add_test(NAME Dev.DownloadsAreChecked COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/dev/download_test.sh)
set_tests_properties(Dev.DownloadsAreChecked PROPERTIES SKIP_RETURN_CODE 77)
add_test(NAME Dev.UnexpectedSkipsFail
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/dev/skips_test.sh ${CMAKE_CTEST_COMMAND})
