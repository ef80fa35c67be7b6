// Converts between ONNX's stored form and Scull's: its numbers for element types and attribute
// kinds, and its tensors. The reader and the export both use it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "scull/framework/tensor.h"

namespace scull {

class DataFiles;

namespace onnx {
class Tensor;

// The 16-bit floats. dtype.h has the numbers of all types.
inline constexpr int kFloat16 = ElementTypeOf(DType::kFloat16).onnx_code;
inline constexpr int kBFloat16 = ElementTypeOf(DType::kBFloat16).onnx_code;
constexpr bool IsHalf(int64_t type) { return type == kFloat16 || type == kBFloat16; }

// The data_location of a tensor whose bytes are in another file.
inline constexpr int kExternalData = 1;
enum AttributeKind : uint8_t {
  kFloat = 1,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings
};
}  // namespace onnx

// Unimplemented, by name, for a type that Scull lacks.
absl::StatusOr<DType> FromOnnxType(int64_t type);
// The type in which an imported model holds such values, which is float32 for the 16-bit floats.
absl::StatusOr<DType> ImportedType(int64_t type);
int ToOnnxType(DType dtype);

// `data` opens the files of external data, which is refused without it.
absl::StatusOr<Tensor> FromOnnxTensor(const onnx::Tensor& stored, DataFiles* data = nullptr);

// Where the bytes of a tensor with external data are, relative to the model's folder.
struct ExternalPlace {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};
absl::StatusOr<ExternalPlace> PlaceOf(const onnx::Tensor& stored);

}  // namespace scull
