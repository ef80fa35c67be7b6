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

# Model code must compile with no warning under plain -Wextra, which includes this one.
foreach(example heat gan two_towers)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE scull::estimator)
  target_compile_options(${example} PRIVATE -Wmissing-field-initializers)
endforeach()

scull_use_precompiled(scull_precompiled heat gan two_towers)
scull_use_precompiled(scull_precompiled lenet program_pair custom_layer make_data simulation)
add_subdirectory(c)

if(SCULL_BUILD_TESTS)
  enable_testing()

  add_test(NAME Examples.SimulationLearnsTheForce COMMAND simulation)
  set_tests_properties(Examples.SimulationLearnsTheForce PROPERTIES
    PASS_REGULAR_EXPRESSION "learned -0\\.8[0-9], true -0\\.84")

  set(heat_dir ${CMAKE_CURRENT_BINARY_DIR}/heat_test_model)
  add_test(NAME Examples.HeatStartsAfresh COMMAND ${CMAKE_COMMAND} -E rm -rf ${heat_dir})
  set_tests_properties(Examples.HeatStartsAfresh PROPERTIES FIXTURES_SETUP heat_model_dir)
  add_test(NAME Examples.HeatSolvesItsEquation COMMAND heat ${heat_dir})
  set_tests_properties(Examples.HeatSolvesItsEquation PROPERTIES
    FIXTURES_REQUIRED heat_model_dir
    PASS_REGULAR_EXPRESSION "residual: 0\\.0[01].*learned 1\\.3[5-7], true 1\\.36")

  add_test(NAME Examples.GanCoversTheRing COMMAND gan)
  string(REPEAT " (1[5-9]|[23][0-9])[0-9]" 4 quarters)
  set_tests_properties(Examples.GanCoversTheRing PROPERTIES
    PASS_REGULAR_EXPRESSION "ring:${quarters}\n")

  add_test(NAME Examples.TwoTowersFindTheDocument COMMAND two_towers)
  set_tests_properties(Examples.TwoTowersFindTheDocument PROPERTIES
    PASS_REGULAR_EXPRESSION "first for [0-9]\\.[0-9]%.*first for (9[5-9]|100)\\.[0-9]%.*share 3 tensors")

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
