enable_language(C)
add_executable(fit_line fit_line.c)
set_target_properties(fit_line PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(fit_line PRIVATE -pedantic)
target_link_libraries(fit_line PRIVATE scull::c)

if(SCULL_BUILD_TESTS)
  enable_testing()
  add_test(NAME Examples.CProgramFitsTheLine
           COMMAND fit_line ${CMAKE_CURRENT_SOURCE_DIR}/../program_pair ${CMAKE_CURRENT_BINARY_DIR}/line)
  set_tests_properties(Examples.CProgramFitsTheLine PROPERTIES
    PASS_REGULAR_EXPRESSION "f\\(3, 1\\) = 3\\.500\n")
endif()
