// The Type of a value in a program is its element type and its shape, whose sizes may be symbolic.
#pragma once

#include <string>
#include <vector>

#include "scull/framework/tensor.h"
#include "scull/framework/types/dim.h"
#include "scull/framework/types/dtype.h"

namespace scull {

using Shape = std::vector<Dim>;

inline Shape ToShape(const Ints& dims) { return {dims.begin(), dims.end()}; }
bool IsConstant(const Shape& shape);
// The sizes of a shape that IsConstant.
Ints ToInts(const Shape& shape);
Dim Product(const Shape& shape);
Shape Substitute(const Shape& shape, const SymbolValues& values);
// Such as "[batch, 784]".
std::string ToString(const Shape& shape);

// The result of NumPy's broadcasting rule. A symbol matches only itself and 1.
absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// An axis counted from the end if negative, as an index below `rank`.
absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank);

// The axes from `first` up to but not including `end`.
Ints AxisRange(int64_t first, int64_t end);

// As ParseDType, with an error that suggests the nearest name.
absl::StatusOr<DType> DTypeNamed(std::string_view name);

struct Type {
  DType dtype = DType::kFloat32;
  Shape shape;

  friend bool operator==(const Type&, const Type&) = default;
};
using Types = std::vector<Type>;

// Such as "float32[batch, 784]".
std::string ToString(const Type& type);

// Refuses negative, invalid and impossibly large sizes, and more than 16 axes.
absl::Status CheckType(const Type& type);

}  // namespace scull
