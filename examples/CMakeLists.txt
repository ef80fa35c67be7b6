add_executable(lenet lenet/lenet.cc)
target_link_libraries(lenet PRIVATE scull::estimator)

add_executable(program_pair program_pair/program_pair.cc)
target_link_libraries(program_pair PRIVATE scull::io)

add_executable(custom_layer custom_layer.cc)
target_link_libraries(custom_layer PRIVATE scull::config)

add_executable(make_data make_data.cc)
target_link_libraries(make_data PRIVATE scull::io)

add_executable(simulation simulation.cc)
target_link_libraries(simulation PRIVATE scull::estimator)

scull_use_precompiled(scull_precompiled lenet program_pair custom_layer make_data simulation)
add_subdirectory(c)

if(SCULL_BUILD_TESTS)
  enable_testing()

  add_test(NAME Examples.SimulationLearnsTheForce COMMAND simulation)
  set_tests_properties(Examples.SimulationLearnsTheForce PROPERTIES
    PASS_REGULAR_EXPRESSION "learned -0\\.8[0-9], true -0\\.84")

  add_test(NAME Examples.ProgramPairFindsTheLine
           COMMAND program_pair ${CMAKE_CURRENT_SOURCE_DIR}/program_pair)
  set_tests_properties(Examples.ProgramPairFindsTheLine PROPERTIES
    PASS_REGULAR_EXPRESSION "y = 2\\.000 \\* x0 \\+ -3\\.000 \\* x1 \\+ 0\\.500\n")

  # From an empty model directory, so that the test never just resumes.
  set(model_dir ${CMAKE_CURRENT_BINARY_DIR}/lenet_test_model)
  add_test(NAME Examples.LeNetStartsAfresh COMMAND ${CMAKE_COMMAND} -E rm -rf ${model_dir})
  set_tests_properties(Examples.LeNetStartsAfresh PROPERTIES FIXTURES_SETUP lenet_model_dir)
  add_test(NAME Examples.LeNetLearnsFashionMnist COMMAND lenet ${model_dir} 400)
  set_tests_properties(Examples.LeNetLearnsFashionMnist PROPERTIES
    FIXTURES_REQUIRED lenet_model_dir
    TIMEOUT 600
    SKIP_REGULAR_EXPRESSION "there is no Fashion-MNIST"
    PASS_REGULAR_EXPRESSION "test accuracy: 0\\.[789].*first test image: Ankle boot")
endif()
