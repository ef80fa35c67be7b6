scull_library(bundle PUBLIC scull::io)
set_source_files_properties(bundle.cc PROPERTIES COMPILE_DEFINITIONS ${SCULL_KERNELS_STAMP})
add_dependencies(scull_bundle scull_bundle_kernels)
