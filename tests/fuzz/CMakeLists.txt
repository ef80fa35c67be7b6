add_library(fuzz_targets OBJECT chat_targets.cc folder_targets.cc request_target.cc targets.cc)
target_compile_definitions(fuzz_targets PRIVATE SCULL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(fuzz_targets PUBLIC scull::config scull::quantize GTest::gmock JPEG::JPEG PNG::PNG
                                          PkgConfig::libwebp ZLIB::ZLIB scull::hub scull::serving
                                          nlohmann_json::nlohmann_json)

add_executable(fuzz_test seeded_test.cc)
target_link_libraries(fuzz_test PRIVATE fuzz_targets GTest::gmock GTest::gtest_main)
scull_use_precompiled(tests_precompiled fuzz_targets fuzz_test)
gtest_discover_tests(fuzz_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# Links only in the preset "fuzz"; elsewhere it is here for the linter.
add_executable(fuzzer EXCLUDE_FROM_ALL libfuzzer_entry.cc)
target_link_libraries(fuzzer PRIVATE fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
