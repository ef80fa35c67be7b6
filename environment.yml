# Scull's compiler, libraries and test tools, for a machine with no apt or no root. `./dev` uses it.
name: scull
channels: [conda-forge, nodefaults]
dependencies:
  - clangxx
  - cmake
  - ninja
  - pkg-config
  - ccache
  - curl
  - libprotobuf
  - libabseil
  - glog
  - gflags
  - tbb-devel
  - libhwy
  - yaml-cpp
  - nlohmann_json
  - xxhash
  - zlib
  - libzip
  - libjpeg-turbo
  - libpng
  - libexif
  - libwebp-base
  - libutf8proc
  - oniguruma
  - uchardet
  - expat
  - libcurl
  - openssl
  - gtest
  - gmock
  - ocl-icd
  - opencl-headers
  - clblast
  - pocl-cpu
  - openmpi
