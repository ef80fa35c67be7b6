#include "scull/io/tensors/stored_array.h"

#include <algorithm>
#include <cstring>

namespace scull {
namespace {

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
  const absl::StatusOr<size_t> size = CheckedByteSize(dtype, dims);
  if (!size.ok()) return Damaged("the header claims too much: ", size.status().message());
  return *size;
}

absl::StatusOr<Tensor> DecodeArray(const StoredArray& array,
                                   const std::function<absl::Status(std::span<std::byte>)>& read) {
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(array.dtype, array.dims));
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
  if (array.fortran_order) return FromFortranOrder(tensor);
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
