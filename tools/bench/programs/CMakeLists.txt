add_library(scull_machine STATIC machine.cc)
target_link_libraries(scull_machine PUBLIC scull::framework PRIVATE scull::kernels hwy::hwy Threads::Threads)

if(NOT PROJECT_IS_TOP_LEVEL)  # These names are the host's to use.
  return()
endif()

add_executable(fma_peak fma_peak.cc)
target_link_libraries(fma_peak PRIVATE scull_machine)

add_executable(sparse_step sparse_step.cc)
target_link_libraries(sparse_step PRIVATE scull::estimator)

add_executable(layer_step layer_step.cc)
target_link_libraries(layer_step PRIVATE scull::estimator scull_machine gflags)

add_executable(scaling scaling.cc)
target_link_libraries(scaling PRIVATE scull::executor)

add_executable(recurrent_step recurrent_step.cc)
target_link_libraries(recurrent_step PRIVATE scull::executor)

add_executable(shapes shapes.cc)
target_link_libraries(shapes PRIVATE scull::config gflags)

scull_use_precompiled(scull_precompiled sparse_step layer_step scaling recurrent_step shapes)
