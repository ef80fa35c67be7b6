// Compare decides whether a device's results count as the CPU's. A fixed tolerance is not enough
// where terms cancel or rounding builds up, so there it runs the CPU again on slightly moved
// operands, and sees how far its own results move.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "scull/framework/tensor.h"

namespace scull {

// Integers and bools must be equal, and so must infinities and NaN. For the other floats:
enum class Closeness : uint8_t {
  kExact,
  // Within the tolerance, times the element's size plus the mean size in its tensor. Where terms
  // cancel, an element's size is how far it moves with the operands, if that is more than its own.
  kRounded,
  // As kRounded, with zeros in the same places.
  kMasked,
  // For many ops in a row, where rounding builds up and ties flip: within a multiple of how far the
  // CPU's own results move when its operands move by the tolerance.
  kBuildsUp,
  // As kRounded, for a device that runs in bfloat16, with kBFloat16Rounding as the tolerance.
  kMixed,
};
Closeness ClosenessFor(const std::string& op_type);

inline constexpr double kFloat32Rounding = 5e-5, kFloat64Rounding = 1e-11, kBFloat16Rounding = 0.06;

struct Mismatch {
  std::string result;  // The tensor's name.
  Ints index;
  std::string expected, actual;
};

struct Comparison {
  // It is relative, as kRounded defines it, and infinite for a wrong integer, infinity or NaN.
  double largest_error = 0;
  std::optional<Mismatch> mismatch;
};

// Moves each float up or down by `share` of itself. Whole numbers stay: they may be ids or counts.
TensorMap Nudged(TensorMap values, double share, int seed);

// Gives the results, named as by Fetch, for these inputs and state.
using CpuRun = std::function<absl::StatusOr<TensorMap>(const TensorMap& values)>;

// `expected` is what `cpu` gives for `values`. It runs again only if the results are not close.
Comparison Compare(const TensorMap& actual, const TensorMap& expected, Closeness rule,
                   const TensorMap& values, const CpuRun& cpu);

}  // namespace scull
