// ONNX's numbers for element types and attribute kinds, and its tensors.
#pragma once

#include <cstdint>
#include <string>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"

namespace scull {

namespace onnx {
class Tensor;

inline constexpr int kFloat16 = 10, kBFloat16 = 16;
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

// The 16-bit floats give float32. Unimplemented, by name, for a type that Scull lacks.
absl::StatusOr<DType> FromOnnxType(int64_t type);
int ToOnnxType(DType dtype);

// External data must lie in `folder` or below it.
absl::StatusOr<Tensor> FromOnnxTensor(const onnx::Tensor& stored, const std::string& folder = ".",
                                      FileSystem& files = FileSystem::Default());

}  // namespace scull
