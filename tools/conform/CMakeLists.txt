# The checks behind `scull conform`, and the ops' records, which the tests share.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
file(GLOB tables CONFIGURE_DEPENDS records/*.cc)
add_library(scull_conform STATIC ${sources} ${tables})
target_link_libraries(scull_conform PUBLIC scull::executor scull::operators)
scull_compile_quickly(scull_conform)
scull_join_sources(scull_conform)
# Tables are built once a run: optimising them costs far more time than it saves.
set_source_files_properties(${tables} sweeps.cc fused_records.cc PROPERTIES COMPILE_OPTIONS -O0)
