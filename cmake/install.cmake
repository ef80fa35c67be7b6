# What `cmake --install` writes besides the libraries, which scull_library installs. Every file finds
# the others by relative paths, so a prefix can be chosen late, or moved.

include(CMakePackageConfigHelpers)

install(TARGETS scull EXPORT scull-targets RUNTIME DESTINATION bin)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cmake/public_headers.txt)
file(STRINGS cmake/public_headers.txt public_headers REGEX "^[a-z]")
foreach(header ${public_headers})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/scull/${folder} COMPONENT headers)
endforeach()

install(FILES tools/completion/scull.bash DESTINATION share/bash-completion/completions RENAME scull)
install(FILES tools/completion/scull.zsh DESTINATION share/zsh/site-functions RENAME _scull)
install(FILES tools/completion/scull.fish DESTINATION share/fish/vendor_completions.d)

install(FILES README.md CHANGELOG.md DESTINATION share/doc/scull COMPONENT docs)
install(DIRECTORY docs DESTINATION share/doc/scull COMPONENT docs)
# Not under share/doc, which slim systems leave out.
install(DIRECTORY examples DESTINATION share/scull COMPONENT docs
        FILES_MATCHING REGEX "\\.(yaml|pbtxt|c|cc)$|/chip/CMakeLists\\.txt$|/examples/data/[^/]+$"
        PATTERN out EXCLUDE)
install(SCRIPT cmake/install_docs.cmake COMPONENT docs)

# An export set of its own, because a C project has none of the C++ libraries' dependencies.
if(TARGET scull_c)
  set_target_properties(scull_c PROPERTIES EXPORT_NAME c)
  set_property(TARGET scull_c APPEND PROPERTY INSTALL_RPATH $ORIGIN/scull)  # For the plug-ins.
  install(TARGETS scull_c EXPORT scull-c-targets LIBRARY DESTINATION lib INCLUDES DESTINATION include)
  install(EXPORT scull-c-targets NAMESPACE scull:: DESTINATION lib/cmake/scull)
endif()
install(EXPORT scull-targets NAMESPACE scull:: DESTINATION lib/cmake/scull)

set(staged ${PROJECT_BINARY_DIR}/installed)
configure_file(cmake/scull-config.cmake.in ${staged}/scull-config.cmake @ONLY)
# Programs that follow the manual keep working, so a project that asks for 0.1 accepts 0.2.
write_basic_package_version_file(${staged}/scull-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${staged}/scull-config.cmake ${staged}/scull-config-version.cmake
        DESTINATION lib/cmake/scull)

# What a host must link along with the static libraries: pkg-config's modules, the other flags, and
# Debian's packages. scull-config.cmake.in finds the same.
set(modules absl_inlined_vector absl_status absl_statusor absl_strings absl_time libglog libhwy
            libutf8proc libxxhash libzip protobuf tbb uchardet yaml-cpp zlib)
set(flags -pthread)
set(packages libabsl-dev libgoogle-glog-dev libhwy-dev libonig5 libprotobuf-dev libtbb-dev
             libuchardet-dev libutf8proc-dev libxxhash-dev libyaml-cpp-dev libzip-dev zlib1g-dev
             "pkgconf | pkg-config")
if(CMAKE_DL_LIBS)
  list(APPEND flags -l${CMAKE_DL_LIBS})
endif()
if(NOT Iconv_IS_BUILT_IN)
  list(APPEND flags ${Iconv_LIBRARIES})
endif()
if(SCULL_WITH_HUB)
  list(APPEND packages ca-certificates libcurl4 libssl3)
endif()
if(SCULL_WITH_IMAGE_CODECS)
  list(APPEND modules libexif libjpeg libpng libwebp libwebpdemux)
  list(APPEND packages libexif-dev libjpeg-dev libpng-dev libwebp-dev)
endif()
if(SCULL_WITH_WORKBOOKS)
  list(APPEND modules expat)
  list(APPEND packages libexpat1-dev)
endif()
if(SCULL_HAS_MPI)
  list(APPEND flags ${MPI_CXX_LIBRARIES})
  if(MPI_CXX_LIBRARIES MATCHES "mpich")
    list(APPEND packages libmpich-dev)
  else()
    list(APPEND packages libopenmpi-dev)
  endif()
endif()

get_property(archives GLOBAL PROPERTY SCULL_LIBRARIES)
list(REVERSE archives)
list(TRANSFORM archives PREPEND -l)
foreach(list archives modules flags)
  list(JOIN ${list} " " SCULL_PC_${list})
endforeach()
foreach(module scull scull-cxx)
  configure_file(cmake/${module}.pc.in ${staged}/${module}.pc @ONLY)
  install(FILES ${staged}/${module}.pc DESTINATION lib/pkgconfig)
endforeach()

# dpkg-shlibdeps knows only this machine's libraries.
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING)
  set(CPACK_GENERATOR DEB)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The Scull authors" CACHE STRING "The .deb's maintainer")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "${PROJECT_DESCRIPTION}")
  set(CPACK_PACKAGE_DESCRIPTION
      "The scull command, the C library, the static C++ libraries and their headers.")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ | c++-compiler, binutils")  # For `scull bundle`.
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, dataset-fashion-mnist")
  include(CPack)
endif()
