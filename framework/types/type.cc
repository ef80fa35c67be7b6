#include "scull/framework/types/type.h"

#include <algorithm>

namespace scull {

bool IsConstant(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Ints ToInts(const Shape& shape) {
  Ints dims(shape.size());
  std::ranges::transform(shape, dims.begin(), &Dim::value);
  return dims;
}

Dim Product(const Shape& shape) {
  Dim product = 1;
  for (const Dim& dim : shape) product = product * dim;
  return product;
}

Shape Substitute(const Shape& shape, const SymbolValues& values) {
  Shape result = shape;
  for (Dim& dim : result) dim = dim.Substitute(values);
  return result;
}

std::string ToString(const Shape& shape) {
  std::string text;
  for (const Dim& dim : shape) text += Text(text.empty() ? "" : ", ", dim);
  return Text("[", text, "]");
}

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto dim = result.rbegin();
  for (auto other = shorter.rbegin(); other != shorter.rend(); ++other, ++dim) {
    if (*dim == 1) {
      *dim = *other;
    } else if (*other != 1 && *other != *dim) {
      return InvalidArgument("shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

absl::StatusOr<int> ResolveAxis(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    return InvalidArgument("axis ", axis, " is outside a tensor of rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

Ints AxisRange(int64_t first, int64_t end) {
  Ints axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

absl::StatusOr<DType> DTypeNamed(std::string_view name) {
  if (const auto dtype = ParseDType(name)) return *dtype;
  return InvalidArgument("unknown element type '", name, "'",
                         DidYouMean(name, NamesOf(kElementTypes)));
}

std::string ToString(const Type& type) { return Text(type.dtype, type.shape); }

absl::Status CheckType(const Type& type) {
  constexpr size_t kMostAxes = 16;
  if (type.shape.size() > kMostAxes) {
    return InvalidArgument("a tensor has at most ", kMostAxes, " axes, not ", type.shape.size());
  }
  Ints known;
  for (const Dim& dim : type.shape) {
    if (!dim.is_valid() || (dim.is_constant() && dim.value() < 0)) {
      return InvalidArgument("shape ", type.shape, " has a negative or invalid size");
    }
    known.push_back(dim.is_constant() ? dim.value() : 1);
  }
  if (CheckedByteSize(type.dtype, known).ok()) return {};
  return InvalidArgument("shape ", type.shape, " is too large");
}

}  // namespace scull
