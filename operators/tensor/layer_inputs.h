// Small helpers that many layers and import rules use to work with the axes of an input.
#pragma once

#include "scull/framework/primitives.h"

namespace scull {

// For catalogue entries only: raw data, such as uint8 pixels, becomes float32.
inline Var AsFloats(const Var& x) { return IsFloat(x.dtype()) ? x : Cast(x, DType::kFloat32); }

// x's shape with `size` on `axis`. An axis out of range fails the builder.
inline Shape Resized(const Var& x, int64_t axis, const Dim& size) {
  Shape shape = x.shape();
  if (const absl::StatusOr<int> index = ResolveAxis(axis, shape.size()); index.ok()) {
    shape[*index] = size;
  } else {
    x.builder().Fail(WithContext(index.status(), Text("the input is ", x.shape())));
  }
  return shape;
}

// As Resized, with 1 on every other axis.
inline Shape OnlyAlong(const Var& x, int64_t axis, const Dim& size) {
  Shape shape = Resized(x, axis, size);
  for (int i = 0; i < x.rank(); ++i) {
    if (i != axis && i - x.rank() != axis) shape[i] = 1;
  }
  return shape;
}

// The int64 positions along an axis, ready to broadcast against x.
inline Var PositionsAlong(const Var& x, int64_t axis) {
  return Iota(x.builder(), OnlyAlong(x, axis, x.dim(axis)), axis);
}

// An option's list as a constant vector.
template <typename T>
Var ListConstant(Builder builder, const std::vector<T>& values, DType dtype) {
  return Cast(builder.Constant(*Tensor::FromValues({std::ssize(values)}, values)), dtype);
}

}  // namespace scull
