# Helpers that declare Scull's targets.

# Links under include/scull make "scull/framework/program.h" resolve in the tree as it does when
# installed.
set(SCULL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
set(SCULL_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${SCULL_INCLUDE_DIR}/scull ${SCULL_GENERATED_DIR})
foreach(folder framework operators executor io estimator tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${SCULL_INCLUDE_DIR}/scull/${folder} SYMBOLIC)
endforeach()

# scull_join_sources(TARGET) compiles the target's sources in batches, each as one file. They then
# share the work of parsing headers and instantiating templates, which halves the time of a first
# build. The price is that a name in an unnamed namespace must be unique in its target. Other
# options give other batches, so only the presets, which are tested, turn this on. A source with
# flags of its own is compiled alone.
function(scull_join_sources target)
  if(NOT SCULL_JOIN_SOURCES)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 32)
  # A batch includes its sources by their full paths, which would keep checkouts from sharing ccache.
  target_compile_options(${target} PRIVATE -fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
  # g++ takes the joined files for headers, where a private type in a class would be a mistake.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# scull_library(NAME [FOLDERS ...] [EXCEPT ...] [PROTOS ...] [PUBLIC ...] [PRIVATE ...]) declares
# scull::NAME from every .cc file in FOLDERS, but those whose names match a regular expression in
# EXCEPT. A folder may be a pattern, such as passes/*; the default is the current folder and those
# directly under it. The library is installed and exported under the same name.
function(scull_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;EXCEPT;PROTOS;PUBLIC;PRIVATE")
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS . *)
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  foreach(name_pattern ${arg_EXCEPT})
    list(FILTER sources EXCLUDE REGEX "/${name_pattern}\\.cc$")
  endforeach()

  file(RELATIVE_PATH layer ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  foreach(proto ${arg_PROTOS})
    string(REGEX REPLACE "\\.proto$" "" stem ${proto})
    set(generated ${SCULL_GENERATED_DIR}/scull/${layer}/${stem}.pb)
    add_custom_command(
      OUTPUT ${generated}.cc ${generated}.h
      COMMAND protobuf::protoc -I ${SCULL_INCLUDE_DIR} --cpp_out ${SCULL_GENERATED_DIR}
              ${SCULL_INCLUDE_DIR}/scull/${layer}/${proto}
      DEPENDS ${proto})
    set_source_files_properties(${generated}.cc PROPERTIES COMPILE_OPTIONS -w)
    list(APPEND sources ${generated}.cc)
    list(APPEND arg_PRIVATE protobuf::libprotobuf)
  endforeach()

  add_library(scull_${name} STATIC ${sources})
  add_library(scull::${name} ALIAS scull_${name})
  target_compile_features(scull_${name} PUBLIC cxx_std_20)
  target_include_directories(scull_${name} PUBLIC $<BUILD_INTERFACE:${SCULL_INCLUDE_DIR}>)
  target_include_directories(scull_${name} SYSTEM PRIVATE ${SCULL_GENERATED_DIR})
  # It is only headers, so the users of an installed Scull need none of it.
  list(TRANSFORM arg_PRIVATE REPLACE "^nlohmann_json::.+" "$<BUILD_INTERFACE:\\0>")
  target_link_libraries(scull_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(NOT name STREQUAL "kernels")  # They have flags of their own, and Highway includes each again.
    scull_use_precompiled(scull_precompiled scull_${name})
    scull_join_sources(scull_${name})
  endif()

  if(SCULL_INSTALL)
    set_target_properties(scull_${name} PROPERTIES EXPORT_NAME ${name})
    set_property(GLOBAL APPEND PROPERTY SCULL_LIBRARIES scull_${name})
    install(TARGETS scull_${name} EXPORT scull-targets
            ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
  endif()
endfunction()

# scull_compile_quickly(TARGET) is for code that only describes programs or reads settings. It is
# most of the source and little of a run's time, and -O1 compiles it in two thirds of the time.
# This is for g++ alone, since clang refuses a header that was precompiled at another level.
function(scull_compile_quickly target)
  target_compile_options(${target} PRIVATE $<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-O1>)
endfunction()

# scull_stamp(VARIABLE FILE...) sets a hash of the files' contents, and keeps it up to date.
function(scull_stamp variable)
  set(stamp "")
  foreach(file ${ARGN})
    file(SHA1 ${file} hash)
    string(SHA1 stamp ${stamp}${hash})
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${stamp} PARENT_SCOPE)
endfunction()
