# The toolchain file for 64-bit Arm Linux: Debian's cross compiler, the libraries that cmake/cross.sh
# unpacks (or those in CMAKE_SYSROOT), and qemu-user to run what is built.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)

if(NOT CMAKE_SYSROOT)
  if("$ENV{XDG_CACHE_HOME}" STREQUAL "")
    set(CMAKE_SYSROOT $ENV{HOME}/.cache/scull/sysroot-arm64)
  else()
    set(CMAKE_SYSROOT $ENV{XDG_CACHE_HOME}/scull/sysroot-arm64)
  endif()
endif()
if(NOT IS_DIRECTORY ${CMAKE_SYSROOT})
  message(FATAL_ERROR "There is no arm64 sysroot at ${CMAKE_SYSROOT}; cmake/cross.sh makes it")
endif()

set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)  # protoc is the host's.
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})
set(ENV{PKG_CONFIG_PATH} "")
set(ENV{PKG_CONFIG_LIBDIR}
    ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)

set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${CMAKE_SYSROOT})
