#include "scull/io/formats/onnx/wire.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "scull/io/formats/onnx/data_files.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

std::string NameOfForeignType(int64_t type) {
  constexpr const char* kFrom17[] = {
      "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",
      "int4",         "float4e2m1",     "float8e8m0", "uint2",          "int2"};
  if (type == 8) return "string";
  if (type == 14 || type == 15) return "complex";
  return type >= 17 && type < 17 + std::ssize(kFrom17) ? kFrom17[type - 17] : Text("number ", type);
}

absl::StatusOr<Tensor> ReadExternal(const onnx::Tensor& stored, const StoredArray& array,
                                    uint64_t bytes, DataFiles* data) {
  if (data == nullptr) return InvalidArgument("its data is in another file");
  SCULL_ASSIGN_OR_RETURN(const ExternalPlace place, PlaceOf(stored));
  SCULL_ASSIGN_OR_RETURN(const std::string path, data->PathOf(place.location));
  SCULL_ASSIGN_OR_RETURN(const ReadableFile* file, data->Open(place.location));
  const uint64_t size = file->size(), offset = place.offset, length = place.length.value_or(bytes);
  if (length != bytes) return Damaged("it has ", length, " bytes in ", path, ", expected ", bytes);
  if (offset > size || bytes > size - offset) {
    return Damaged(path, " is too short: it has ", size, " bytes, expected ", bytes,
                   " from offset ", offset);
  }
  absl::StatusOr<Tensor> value =
      DecodeArray(array, [&](std::span<std::byte> to) { return file->ReadAt(offset, to); });
  SCULL_RETURN_IF_ERROR(CheckUnchanged(*file, path));
  return value;
}

// Each listed number holds one element in its low bytes.
template <typename List>
absl::StatusOr<Tensor> FromList(const List& list, const StoredArray& array, size_t bytes) {
  const int64_t count = ElementCount(array.dims);
  if (list.size() != count)
    return Damaged("it has ", list.size(), " elements for the shape ", array.dims);
  return DecodeArray(array, [&](std::span<std::byte> to) {
    for (int i = 0; i < count; ++i) std::memcpy(&to[i * (bytes / count)], &list[i], bytes / count);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<DType> FromOnnxType(int64_t type) {
  if (const auto dtype = FindDType(&ElementType::onnx_code, type)) return *dtype;
  return absl::UnimplementedError(
      Text("the element type ", NameOfForeignType(type), " is not supported"));
}

absl::StatusOr<DType> ImportedType(int64_t type) {
  return onnx::IsHalf(type) ? DType::kFloat32 : FromOnnxType(type);
}

int ToOnnxType(DType dtype) { return ElementTypeOf(dtype).onnx_code; }

absl::StatusOr<ExternalPlace> PlaceOf(const onnx::Tensor& stored) {
  ExternalPlace place;
  for (const onnx::Entry& entry : stored.external_data()) {
    if (entry.key() == "location") place.location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &place.offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &place.length.emplace()))) {
      return Damaged("its external ", entry.key(), " is '", entry.value(), "'");
    }
  }
  return place;
}

absl::StatusOr<Tensor> FromOnnxTensor(const onnx::Tensor& stored, DataFiles* data) {
  StoredArray array{.dims = {stored.dims().begin(), stored.dims().end()}};
  SCULL_ASSIGN_OR_RETURN(array.dtype, FromOnnxType(stored.data_type()));
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, array.ByteSize());
  if (stored.data_location() == onnx::kExternalData)
    return ReadExternal(stored, array, bytes, data);
  if (const std::string& raw = stored.raw_data(); !raw.empty()) {
    if (raw.size() != bytes)
      return Damaged("it has ", raw.size(), " bytes for the shape ", array.dims);
    return DecodeArray(array, [&](std::span<std::byte> to) {
      std::memcpy(to.data(), raw.data(), bytes);
      return absl::OkStatus();
    });
  }
  switch (array.dtype) {
    case DType::kFloat32:
      return FromList(stored.float_data(), array, bytes);
    case DType::kFloat64:
      return FromList(stored.double_data(), array, bytes);
    case DType::kInt64:
      return FromList(stored.int64_data(), array, bytes);
    case DType::kUInt32:
    case DType::kUInt64:
      return FromList(stored.uint64_data(), array, bytes);
    default:
      return FromList(stored.int32_data(), array, bytes);
  }
}

}  // namespace scull
