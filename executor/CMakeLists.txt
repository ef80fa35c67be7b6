# The kernels are a library of their own so that a deployment can link them with Highway alone.
scull_library(kernels FOLDERS cpu/kernels/* PRIVATE hwy::hwy)
target_compile_options(scull_kernels PRIVATE -fno-math-errno $<$<CONFIG:Release,MinSizeRel>:-O3>)
# A bundle takes only the functions that it calls, and hides them; unique symbols cannot be hidden.
set(SCULL_SEPARABLE_CODE -ffunction-sections -fdata-sections $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
target_compile_options(scull_kernels PRIVATE ${SCULL_SEPARABLE_CODE})
# AVX-512, AVX2, NEON and a portable fallback; each further target would only add build time.
set(unused HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
  string(APPEND unused |HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)
endif()
target_compile_definitions(scull_kernels PUBLIC "HWY_DISABLED_TARGETS=(${unused})")

scull_library(executor
  FOLDERS . kernel_defs plan runtime passes/* chip collective bundle
  EXCEPT dispatch launch  # These go into bundles; see bundle/CMakeLists.txt.
  PUBLIC scull::operators
  PRIVATE scull::kernels TBB::tbb glog::glog absl::inlined_vector ${CMAKE_DL_LIBS})

set_source_files_properties(collective/world.cc
  PROPERTIES COMPILE_DEFINITIONS SCULL_HAS_MPI=$<BOOL:${SCULL_HAS_MPI}>)
if(SCULL_HAS_MPI)
  target_link_libraries(scull_executor PRIVATE MPI::MPI_CXX)
endif()

# A host program finds the plug-ins through its run path; see chip/plugin_folders.h.
target_link_options(scull_executor INTERFACE
  "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib/scull>")
if((SCULL_HAS_OPENCL OR SCULL_HAS_CUDA) AND NOT PROJECT_IS_TOP_LEVEL)
  target_link_options(scull_executor INTERFACE
    "$<BUILD_INTERFACE:LINKER:-rpath,${PROJECT_BINARY_DIR}/lib/scull>")
endif()

if(SCULL_INSTALL OR SCULL_BUILD_TESTS)
  install(FILES chip/scull_chip.h DESTINATION include/scull/executor/chip COMPONENT chip_header)
endif()
add_subdirectory(bundle)
add_subdirectory(gpu)
