// A checksum of a sequence of byte strings.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace scull {

// Depends on the strings, their order and where each ends. Checkpoints store it, so it must not
// change from one release to the next.
class RunningChecksum {
 public:
  // Continues from an earlier value().
  explicit RunningChecksum(uint64_t value = 0) : value_(value) {}

  void Add(std::string_view bytes);

  uint64_t value() const { return value_; }
  // Sixteen hexadecimal digits.
  std::string ToText() const;

 private:
  uint64_t value_;
};

}  // namespace scull
