// A StoredArray says how a file lays out an array's elements. Each format's reader fills one in
// from its header, and DecodeArray then makes the Tensor, so that byte order and axis order are
// handled in one place.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "scull/framework/tensor.h"
#include "scull/io/bytes/byte_stream.h"

namespace scull {

static_assert(std::endian::native == std::endian::little, "files are written as memory holds them");

inline constexpr size_t kMaxStoredRank = 64;

struct StoredArray {
  DType dtype = DType::kFloat32;
  Ints dims;
  bool big_endian = false;
  bool fortran_order = false;

  // The bytes that it takes in the file. Refuses impossible shapes.
  absl::StatusOr<size_t> ByteSize() const;
};

// Calls `read` once to fill a buffer of ByteSize() bytes, and converts them. The caller has checked
// that the file can hold as many.
absl::StatusOr<Tensor> DecodeArray(const StoredArray& array,
                                   const std::function<absl::Status(std::span<std::byte>)>& read);

// Reads an array that must be all that is left of `stream`.
absl::StatusOr<Tensor> ReadRemainingArray(const StoredArray& array, ByteStream& stream);

// Convert between an unsigned number and at most eight bytes.
uint64_t DecodeUnsigned(std::string_view bytes, std::endian order);
std::string EncodeLittleEndian(uint64_t value, size_t size);

inline std::string_view BytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size()};
}

}  // namespace scull
