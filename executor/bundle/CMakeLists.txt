# What `scull bundle` links a printed plan with: the kernels, and nothing that they would need from
# Highway's library.
add_library(scull_bundle_kernels STATIC launch.cc dispatch.cc $<TARGET_OBJECTS:scull_kernels>)
set_target_properties(scull_bundle_kernels PROPERTIES
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/scull)
target_link_libraries(scull_bundle_kernels PRIVATE scull::kernels hwy::hwy)
target_compile_options(scull_bundle_kernels PRIVATE ${SCULL_SEPARABLE_CODE})

# A plan's parameters and packed weights suit only the kernels' own source, so an archive for
# another processor carries a stamp of that.
file(GLOB stamped CONFIGURE_DEPENDS ../cpu/kernels/*/* ../kernel_defs/* launch.cc)
scull_stamp(stamp ${stamped})
set(SCULL_KERNELS_STAMP "SCULL_KERNELS_STAMP=\"scull kernels ${stamp}\"" CACHE INTERNAL "")
set_source_files_properties(launch.cc PROPERTIES COMPILE_DEFINITIONS ${SCULL_KERNELS_STAMP})

if(SCULL_INSTALL)
  install(TARGETS scull_bundle_kernels ARCHIVE DESTINATION lib/scull)
endif()
