// Reads and writes safetensors files. Those that Scull writes are standard ones whose metadata also
// holds a format version, and checksums that cover every byte. Errors name the file: a damaged one
// is DataLoss, and one of a newer format version is FailedPrecondition.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

// The version that is written, and the newest that is read.
inline constexpr int kTensorFormatVersion = 1;

// Keys and values are UTF-8. The version and checksums never show here.
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  TensorMap tensors;
  Metadata metadata;
};

struct TensorInfo {
  DType dtype = DType::kFloat32;
  Ints dims;
  // The type and the size in the file: "F32", "BF16" and so on.
  std::string stored_type;
  uint64_t stored_bytes = 0;
};

struct SafetensorsListing {
  std::map<std::string, TensorInfo> tensors;
  Metadata metadata;
  // 0 for another program's file.
  int format_version = 0;
};

// Checksums that are present are always verified. kRequired also refuses other programs' files.
enum class Checksums { kIfPresent, kRequired };

// Where the large tensors of a file are held once it has been read. In no case does a later change
// to the file reach them.
enum class Holding {
  kInMemory,
  // Mapped from a private copy on disk, so that they take memory only while they are in use.
  kMapped,
  // As kMapped, and a checkpoint refers to this file for each of them that training leaves as it
  // is.
  kImported,
};

// Replaces the file atomically, and copies no tensor. Equal contents give equal bytes.
absl::Status WriteSafetensors(const std::string& path, const TensorMap& tensors,
                              const Metadata& metadata = {},
                              FileSystem& files = FileSystem::Default());

absl::StatusOr<Safetensors> ReadSafetensors(const std::string& path,
                                            Checksums checksums = Checksums::kIfPresent,
                                            FileSystem& files = FileSystem::Default(),
                                            Holding holding = Holding::kInMemory);

// Reads and verifies the header alone.
absl::StatusOr<SafetensorsListing> ListSafetensors(const std::string& path,
                                                   FileSystem& files = FileSystem::Default());

}  // namespace scull
