// Elements of any type, and a naive definition of the scalar instructions on them.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu {

// Holds every value of every type exactly.
using Number = long double;

// An array in a heap block of exactly its size, so that a sanitizer sees any access outside it.
class Elements {
 public:
  // Starts full of a pattern that no kernel should leave.
  Elements(DType dtype, int64_t size);
  Elements(DType dtype, const std::vector<Number>& values);

  DType dtype() const { return dtype_; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size() / width_); }
  uint8_t* data(int64_t offset = 0) { return bytes_.data() + offset * width_; }
  const uint8_t* data() const { return bytes_.data(); }
  Number operator[](int64_t i) const;
  bool operator==(const Elements&) const = default;

 private:
  DType dtype_;
  size_t width_;
  std::vector<uint8_t> bytes_;
};

std::vector<DType> AllDTypes();
// All but the 16-bit floats, which kernels only move and cast.
std::vector<DType> ComputedDTypes();

// Small whole numbers, whose sums are exact in any order.
Elements SmallNumbers(DType dtype, int64_t size, std::mt19937& random);
// Limits, zeros, and for floats also infinities, NaN, denormals and halves.
std::vector<Number> SpecialValues(DType dtype);
// The `bits` of a constant.
int64_t BitsOf(DType dtype, Number value);

// `op` of a, b and c, rounded or wrapped to `result`. Not for kHash and kUniform.
Number Evaluate(Scalar op, DType result, Number a, Number b = 0, Number c = 0);

// Expects equal values, where any NaN equals any other.
void ExpectElements(const Elements& actual, const std::vector<Number>& expected);

int64_t PointCount(const Extent& extent);
// The offset of a row-major position.
int64_t OffsetOf(const Extent& extent, const Strides& strides, int64_t position);

}  // namespace scull::cpu
