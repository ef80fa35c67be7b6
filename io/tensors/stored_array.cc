#include "scull/io/tensors/stored_array.h"

#include <algorithm>
#include <cstring>

namespace scull {
namespace {

DType RawType(const StoredArray& array) {
  return array.half == HalfFormat::kNone ? array.dtype : DType::kUInt16;
}

float WidenFloat16(uint32_t bits) {
  const uint32_t exponent = (bits >> 10) & 0x1f;
  const uint32_t fraction = bits & 0x3ff;
  // The exponent's bias is 15 in float16 and 127 in float32. All ones means infinity or NaN.
  const uint32_t wide_exponent = exponent == 0x1f ? 0xff : exponent + 127 - 15;
  const uint32_t subnormal = std::bit_cast<uint32_t>(static_cast<float>(fraction) * 0x1p-24f);
  const uint32_t magnitude = exponent == 0 ? subnormal : (wide_exponent << 23) | (fraction << 13);
  return std::bit_cast<float>(((bits & 0x8000) << 16) | magnitude);
}

absl::StatusOr<Tensor> Widen(const Tensor& raw, HalfFormat format) {
  SCULL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(DType::kFloat32, raw.dims()));
  float* out = result.mutable_data<float>().data();
  for (const uint32_t bits : raw.data<uint16_t>()) {
    *out++ = format == HalfFormat::kFloat16 ? WidenFloat16(bits) : std::bit_cast<float>(bits << 16);
  }
  return result;
}

// `raw` has its logical shape, but its first axis varies fastest in memory.
absl::StatusOr<Tensor> FromFortranOrder(const Tensor& raw) {
  const Ints& dims = raw.dims();
  SCULL_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(raw.dtype(), dims));
  Ints strides(dims.size(), static_cast<int64_t>(SizeOf(raw.dtype())));
  for (size_t axis = 1; axis < dims.size(); ++axis) {
    strides[axis] = strides[axis - 1] * dims[axis - 1];
  }
  Ints index(dims.size(), 0);
  int64_t offset = 0;
  VisitDType(raw.dtype(), [&]<typename T>(T) {
    for (T& value : result.mutable_data<T>()) {
      std::memcpy(&value, raw.bytes() + offset, sizeof(T));
      for (size_t axis = dims.size(); axis-- > 0;) {
        offset += strides[axis];
        if (++index[axis] < dims[axis]) break;
        offset -= strides[axis] * dims[axis];
        index[axis] = 0;
      }
    }
  });
  return result;
}

}  // namespace

absl::StatusOr<size_t> StoredArray::ByteSize() const {
  if (dims.size() > kMaxStoredRank) {
    return Damaged("the header claims ", dims.size(), " axes; the limit is ", kMaxStoredRank);
  }
  const absl::StatusOr<size_t> size = CheckedByteSize(RawType(*this), dims);
  if (!size.ok()) return Damaged("the header claims too much: ", size.status().message());
  return *size;
}

absl::StatusOr<Tensor> DecodeArray(const StoredArray& array,
                                   const std::function<absl::Status(std::span<std::byte>)>& read) {
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(RawType(array), array.dims));
  const std::span<std::byte> bytes(tensor.mutable_bytes(), tensor.byte_size());
  SCULL_RETURN_IF_ERROR(read(bytes));
  if (const size_t width = SizeOf(tensor.dtype()); array.big_endian && width > 1) {
    for (size_t i = 0; i < bytes.size(); i += width) std::ranges::reverse(bytes.subspan(i, width));
  }
  if (array.dtype == DType::kBool) {
    const auto bad = std::ranges::find_if(bytes, [](std::byte b) { return b > std::byte{1}; });
    if (bad != bytes.end()) {
      return Damaged("bool element ", bad - bytes.begin(), " is ", std::to_integer<int>(*bad),
                     "; expected 0 or 1");
    }
  }
  if (array.fortran_order) {
    SCULL_ASSIGN_OR_RETURN(tensor, FromFortranOrder(tensor));
  }
  if (array.half != HalfFormat::kNone) return Widen(tensor, array.half);
  return tensor;
}

absl::StatusOr<Tensor> ReadRemainingArray(const StoredArray& array, ByteStream& stream) {
  SCULL_ASSIGN_OR_RETURN(const size_t size, array.ByteSize());
  SCULL_RETURN_IF_ERROR(stream.ExpectRemaining(size));
  return DecodeArray(array, [&stream](std::span<std::byte> buffer) {
    SCULL_RETURN_IF_ERROR(stream.Read(buffer));
    return stream.ExpectEnd();
  });
}

uint64_t DecodeUnsigned(std::string_view bytes, std::endian order) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const char byte = bytes[order == std::endian::big ? i : bytes.size() - 1 - i];
    value = (value << 8) | static_cast<uint8_t>(byte);
  }
  return value;
}

std::string EncodeLittleEndian(uint64_t value, size_t size) {
  std::string bytes;
  for (; bytes.size() < size; value >>= 8) bytes += static_cast<char>(value);
  return bytes;
}

}  // namespace scull
