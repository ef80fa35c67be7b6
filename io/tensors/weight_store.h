// A WeightStore moves large weights out of the process's own memory and into a mapped file. They
// then take memory only while they are in use, and Tensor::Evict gives it back.
//
// What is mapped is never the user's file, which `cp` may truncate or overwrite at any time: a read
// would then kill the process, or mix two models. It is a copy in a temporary file that has no
// name, so nothing can change it, and it goes when its last tensor does or the process ends.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

// A smaller tensor is not worth a mapping of its own.
inline constexpr size_t kLeastMappedBytes = size_t{64} << 10;
// A smaller one is not worth a reference from a checkpoint, which takes a few hundred bytes.
inline constexpr size_t kLeastReferredBytes = size_t{1} << 10;

// Where an imported file holds a weight's elements, in row-major order and little-endian.
struct WeightSource {
  // Describes `stored`, which was read from that place.
  static WeightSource Of(const Tensor& stored, const std::string& path, uint64_t offset);

  std::string path;  // Absolute.
  uint64_t offset = 0;
  DType stored_type = DType::kFloat32;  // The weight may have been widened from it.
  std::string checksum;                 // Of the stored bytes.
  // If this is 8 or 4, the tensor is the codes or the scales of blocks that were made from the
  // stored matrix, and its own bytes have this checksum.
  int block_bits = 0;
  std::string blocks_checksum;
};

// `path` from the root, with its folder's links followed. A link in its last part stays.
std::string AbsolutePath(const std::string& path);

// An error if the file has been written since it was opened, so that weights that were read from it
// may be those of two models.
absl::Status CheckUnchanged(const ReadableFile& file, const std::string& path);

// Null unless a WeightStore was told where `weight` is from, and nothing has written to it since.
const WeightSource* SourceOf(const Tensor& weight);

// For one thread at a time. Its tensors outlive it.
class WeightStore {
 public:
  WeightStore() = default;
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  // A tensor that equals `weight`. It stays in memory if it is small, or if the temporary folder
  // (TMPDIR, or else /tmp or /var/tmp) is itself in memory, cannot be written or is short of room.
  Tensor Hold(const Tensor& weight, std::optional<WeightSource> source = std::nullopt);

 private:
  // Appends the bytes to the file and maps them. Null if that cannot be done.
  void* MapCopy(std::span<const std::byte> bytes);

  std::optional<int> descriptor_;  // No value until it is needed; -1 if there can be no file.
  uint64_t size_ = 0;
};

}  // namespace scull
