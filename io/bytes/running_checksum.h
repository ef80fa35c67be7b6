// A checksum of a sequence of byte strings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "scull/framework/tensor.h"

namespace scull {

// XXH3's 64 bits in hexadecimal.
std::string Checksum(std::string_view bytes);

// Depends on the strings, their order and where each ends. Checkpoints store it, so it must not
// change from one release to the next.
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
  // Sixteen hexadecimal digits.
  std::string ToText() const;

 private:
  uint64_t value_;
};

}  // namespace scull
