#include "scull/io/bytes/running_checksum.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"

namespace scull {

std::string Checksum(std::string_view bytes) {
  return RunningChecksum(XXH3_64bits(bytes.data(), bytes.size())).ToText();
}

void RunningChecksum::Add(std::string_view bytes) {
  value_ = XXH3_64bits_withSeed(bytes.data(), bytes.size(), value_);
}

std::string RunningChecksum::ToText() const {
  return absl::StrCat(absl::Hex(value_, absl::kZeroPad16));
}

}  // namespace scull
