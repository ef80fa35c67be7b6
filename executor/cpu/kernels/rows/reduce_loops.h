// Every reduction is built from two loops, one down the columns of a block and one across its rows.
// The float32 ones are compiled for each vector target.
#pragma once

#include <cstdint>
#include <limits>

#include "scull/framework/primitives/scalar.h"

namespace scull::cpu {

// Both read `rows` rows, at least one, of `width` elements.
struct ReduceLoops {
  // One result for each column. Rows start `stride` apart.
  void (*down)(const void* x, int64_t rows, int64_t stride, int64_t width, void* y);
  // One result for each row. The rows are dense.
  void (*across)(const void* x, int64_t rows, int64_t width, void* y);
};

template <typename T>
constexpr T ReduceIdentity(Scalar op) {
  using Limits = std::numeric_limits<T>;
  if (op == Scalar::kAdd) return T{0};
  if constexpr (Limits::has_infinity) {
    return op == Scalar::kMax ? -Limits::infinity() : Limits::infinity();
  }
  return op == Scalar::kMax ? Limits::lowest() : Limits::max();
}

// Gives the float32 loops of the current vector target.
ReduceLoops FloatReduceLoops(Scalar op);
// Gives those that sum bfloat16 into float32.
ReduceLoops NarrowSumLoops();

}  // namespace scull::cpu
