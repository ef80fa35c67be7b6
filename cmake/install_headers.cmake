# Runs at install time, so that it sees the headers as they are then. A header is public unless its
# first comment starts with "Internal.", or it is the CPU kernels', which only the executor calls.

foreach(layer framework operators executor io estimator)
  file(GLOB_RECURSE headers RELATIVE ${SCULL_SOURCE_DIR} ${SCULL_SOURCE_DIR}/${layer}/*.h)
  list(FILTER headers EXCLUDE REGEX "^executor/cpu/")
  foreach(header ${headers})
    file(STRINGS ${SCULL_SOURCE_DIR}/${header} comment REGEX "^/[/*]" LIMIT_COUNT 1)
    if(NOT comment MATCHES "^/[/*] Internal\\.")
      get_filename_component(folder ${header} DIRECTORY)
      file(INSTALL ${SCULL_SOURCE_DIR}/${header}
           DESTINATION ${CMAKE_INSTALL_PREFIX}/include/scull/${folder})
    endif()
  endforeach()
endforeach()
