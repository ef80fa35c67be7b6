// The IDX, .npy and .npz formats; tensor_file.h chooses between them. Errors leave the
// file's path to the caller.
#pragma once

#include <string>
#include <string_view>

#include "scull/framework/tensor.h"
#include "scull/io/bytes/byte_stream.h"

namespace scull {

// The first bytes of a stream, which tell the formats of single arrays apart.
inline constexpr size_t kArrayMagicSize = 4;
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

bool IsIdxMagic(std::string_view magic);

// Both take a stream from which kArrayMagicSize bytes have been read.
absl::StatusOr<Tensor> ReadIdxAfterMagic(std::string_view magic, ByteStream& stream);
absl::StatusOr<Tensor> ReadNpyAfterMagic(ByteStream& stream);

// A whole IDX or .npy stream.
absl::StatusOr<Tensor> ReadArray(ByteStream& stream);

absl::StatusOr<TensorMap> ReadNpz(const ReadableFile& file);

// All that precedes the elements in a version 1 .npy file.
std::string NpyHeader(const Tensor& tensor);

}  // namespace scull
