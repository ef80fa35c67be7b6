# Helpers that declare Scull's targets.

# Links under include/scull make "scull/framework/program.h" resolve in the tree as it does when
# installed.
set(SCULL_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
set(SCULL_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${SCULL_INCLUDE_DIR}/scull ${SCULL_GENERATED_DIR})
foreach(folder framework operators executor io estimator tools tests)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${SCULL_INCLUDE_DIR}/scull/${folder} SYMBOLIC)
endforeach()

# scull_library(NAME [FOLDERS ...] [PROTOS ...] [PUBLIC ...] [PRIVATE ...]) declares scull::NAME
# from every .cc file in FOLDERS, which default to the current one.
function(scull_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PROTOS;PUBLIC;PRIVATE")
  if(NOT arg_FOLDERS)
    set(arg_FOLDERS .)
  endif()
  list(TRANSFORM arg_FOLDERS APPEND /*.cc)
  file(GLOB sources CONFIGURE_DEPENDS ${arg_FOLDERS})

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
  target_link_libraries(scull_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  if(NOT name STREQUAL "kernels")  # They have flags of their own, and light headers.
    scull_use_precompiled(scull_precompiled scull_${name})
  endif()
endfunction()
