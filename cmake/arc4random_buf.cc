// Debian's expat salts its hashes with this function, which glibc has only from 2.36 on. It is all
// that would keep the portable archive from running on Ubuntu 22.04.
#include <algorithm>
#include <cstddef>
#include <random>

extern "C" void arc4random_buf(void* buffer, size_t size) noexcept {
  std::random_device random;
  std::generate_n(static_cast<unsigned char*>(buffer), size, [&] { return random(); });
}
