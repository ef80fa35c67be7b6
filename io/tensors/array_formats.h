// Reads the IDX, .npy and .npz formats, and tells them and safetensors apart by their first bytes.
// tensor_file.h is the public way in. Errors here leave it to the caller to name the file.
#pragma once

#include <string>
#include <string_view>

#include "scull/framework/tensor.h"
#include "scull/io/bytes/byte_stream.h"

namespace scull {

// This many bytes tell an IDX stream from an .npy stream.
inline constexpr size_t kArrayMagicSize = 4;
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

inline constexpr std::string_view kGzipMagic = "\x1f\x8b";
bool IsIdxMagic(std::string_view magic);

// Safetensors has no magic: it starts with a 64-bit length, far below 2^32, and a JSON object.
inline constexpr size_t kSafetensorsStartSize = 9;
inline bool LooksLikeSafetensors(std::string_view start) {
  return start.size() >= kSafetensorsStartSize &&
         start.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

// Both take a stream from which kArrayMagicSize bytes have been read.
absl::StatusOr<Tensor> ReadIdxAfterMagic(std::string_view magic, ByteStream& stream);
absl::StatusOr<Tensor> ReadNpyAfterMagic(ByteStream& stream);

// Reads a whole IDX or .npy stream.
absl::StatusOr<Tensor> ReadArray(ByteStream& stream);

absl::StatusOr<TensorMap> ReadNpz(const ReadableFile& file);

// All that precedes the elements in a version 1 .npy file.
std::string NpyHeader(const Tensor& tensor);

}  // namespace scull
