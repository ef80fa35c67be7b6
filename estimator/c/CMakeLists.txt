# Configs bring in a YAML parser and much else, so a small build leaves them out with the importers.
option(SCULL_WITH_C_CONFIGS "Let the C library train from a config" ${SCULL_WITH_IMPORTERS})

# The objects are a target of their own for the tests, which compare them with the C++ classes in
# one process: protobuf refuses a second copy of a schema, which libscull.so would bring.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(SCULL_WITH_C_CONFIGS)
  list(FILTER sources EXCLUDE REGEX "/without_configs\\.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "/configured_trainer\\.cc$")
endif()
add_library(scull_c_objects OBJECT ${sources})
target_link_libraries(scull_c_objects PUBLIC scull::estimator scull::formats scull::generation
                                             $<$<BOOL:${SCULL_WITH_C_CONFIGS}>:scull::config>)
set_source_files_properties(boundary.cc PROPERTIES COMPILE_DEFINITIONS SCULL_VERSION="${PROJECT_VERSION}")
scull_use_precompiled(scull_precompiled scull_c_objects)
scull_join_sources(scull_c_objects)

add_library(scull_c SHARED)
add_library(scull::c ALIAS scull_c)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(scull_c PROPERTIES
  OUTPUT_NAME scull
  VERSION ${PROJECT_VERSION}
  SOVERSION 0  # Changes only if programs that were built against an older scull.h would break.
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports})
target_include_directories(scull_c INTERFACE $<BUILD_INTERFACE:${SCULL_INCLUDE_DIR}>)
target_link_libraries(scull_c PRIVATE $<BUILD_INTERFACE:scull_c_objects>)
# It stays loaded after dlclose, because protobuf keeps pointers to its schemas.
target_link_options(scull_c PRIVATE
  LINKER:--version-script=${exports} LINKER:--as-needed LINKER:-z,nodelete)

# python/setup.py takes the library this way, since a copy in the build tree searches other folders.
install(TARGETS scull_c LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL NAMELINK_SKIP)
