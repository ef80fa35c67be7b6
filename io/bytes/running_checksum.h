// Checksums of bytes, and of a sequence of byte strings. They detect damage and changed data, and
// are not cryptographic. Files store their values, so those must not change between releases.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "scull/framework/tensor.h"

namespace scull {

// The 64-bit XXH3 hash of `bytes`, as sixteen hexadecimal digits.
std::string Checksum(std::string_view bytes);

// Its value depends on the strings that were added, on their order and on where each one ends.
class RunningChecksum {
 public:
  // Continues from an earlier value().
  explicit RunningChecksum(uint64_t value = 0) : value_(value) {}

  void Add(std::string_view bytes);
  // Adds the elements, but neither the type nor the shape.
  void AddElements(const Tensor& tensor) {
    Add({reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()});
  }

  uint64_t value() const { return value_; }
  // The value as sixteen hexadecimal digits.
  std::string ToText() const;

 private:
  uint64_t value_;
};

}  // namespace scull
