// The part of a safetensors file before its data: a length, then JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/safetensors.h"
#include "scull/io/tensors/stored_array.h"

namespace scull {

struct SafetensorsEntry {
  std::string name;
  StoredArray array;
  // From the start of the data.
  uint64_t begin = 0;
  uint64_t end = 0;
  // Empty in another program's file.
  std::string checksum;
};

struct SafetensorsHeader {
  // In the order of their data.
  std::vector<SafetensorsEntry> entries;
  Metadata metadata;
  int format_version = 0;
  uint64_t data_offset = 0;
};

// "F32", "BF16" and so on.
std::string SafetensorsTypeName(const StoredArray& array);

absl::StatusOr<std::string> EncodeSafetensorsHeader(const std::vector<SafetensorsEntry>& entries,
                                                    const Metadata& metadata);

// Succeeds only if the entries exactly cover the rest of the file.
absl::StatusOr<SafetensorsHeader> ReadSafetensorsHeader(const ReadableFile& file,
                                                        Checksums checksums);

}  // namespace scull
