// Builds the p-norm, for the rules of pooling and of normalisation.
#pragma once

#include "scull/framework/primitives.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {

// Keeps `axes`, with size 1. Where the norm is 0, so is its gradient.
inline Var LpNorm(const Var& x, int64_t p, const Ints& axes) {
  if (p < 1) return x.builder().Fail(Text("p is ", p, ", expected 1 or more"));
  const auto exponent = static_cast<double>(p);
  Var sum = ReduceSum(Pow(Abs(x), {.exponent = exponent}), axes, true);
  if (p == 1) return sum;
  const Var zero = Equal(sum, 0), safe = Where(zero, 1, sum);
  return Where(zero, 0, p == 2 ? Sqrt(safe) : Pow(safe, 1 / exponent));
}

}  // namespace scull
