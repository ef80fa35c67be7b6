// The primitives, as functions: the closed set of ops that every device implements.
//
// Element-wise operands broadcast as in NumPy and must have one element type; a number takes the
// other operand's. Negative axes count from the end. scalar.h gives the edge cases.
#pragma once

#include <string>

#include "scull/framework/builder.h"

namespace scull {

// A registry with the primitives alone. Models want StandardOps(), which builds on it.
const OpRegistry& PrimitiveOps();

Var operator+(const Operand& a, const Operand& b);
Var operator-(const Operand& a, const Operand& b);
Var operator*(const Operand& a, const Operand& b);
Var operator/(const Operand& a, const Operand& b);
Var operator-(const Arg& x);
Var Remainder(const Operand& a, const Operand& b);
Var Pow(const Operand& base, const Operand& exponent);
// Equal operands share the gradient.
Var Maximum(const Operand& a, const Operand& b);
Var Minimum(const Operand& a, const Operand& b);

Var Abs(const Arg& x);
Var Floor(const Arg& x);
Var Round(const Arg& x);
Var Square(const Arg& x);
Var Sqrt(const Arg& x);
Var Exp(const Arg& x);
Var Expm1(const Arg& x);
Var Log(const Arg& x);
Var Log1p(const Arg& x);
Var Tanh(const Arg& x);
Var Erf(const Arg& x);
Var Sin(const Arg& x);
Var Cos(const Arg& x);

Var Equal(const Operand& a, const Operand& b);
Var NotEqual(const Operand& a, const Operand& b);
Var operator<(const Operand& a, const Operand& b);
Var operator<=(const Operand& a, const Operand& b);
Var operator>(const Operand& a, const Operand& b);
Var operator>=(const Operand& a, const Operand& b);
Var IsNan(const Arg& x);
Var IsFinite(const Arg& x);
// Logical on bools, bitwise on integers.
Var operator&(const Operand& a, const Operand& b);
Var operator|(const Operand& a, const Operand& b);
Var operator^(const Operand& a, const Operand& b);
Var operator~(const Arg& x);
// Two numbers give float32.
Var Where(const Arg& condition, const Operand& if_true, const Operand& if_false);

Var Cast(const Arg& x, DType dtype);
Var StopGradient(const Arg& x);

// A counter-based generator over int64 operands: new int64 keys, and float32 values in [0, 1).
Var Hash(const Operand& key, const Operand& counter);
Var HashToUniform(const Operand& key, const Operand& counter);

// Each element's int64 position along `axis`.
Var Iota(Builder builder, const Shape& shape, int64_t axis);
// A size as a scalar.
Var DimValue(Builder builder, const Dim& dim, DType dtype = DType::kInt64);
Var FullLike(const Arg& x, double value);

// One size may be -1, to be inferred.
Var Reshape(const Arg& x, const Shape& shape);
// Axis i of the result is axis order[i] of x.
Var Transpose(const Arg& x, const Ints& order);
Var BroadcastTo(const Arg& x, const Shape& shape);
// `count` positions along `axis`: start, start + step and so on. The step may be negative.
Var Slice(const Arg& x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);
// Adds or removes an axis of size 1.
Var Unsqueeze(const Arg& x, int64_t axis);
Var Squeeze(const Arg& x, int64_t axis);

// Without `axes`, over the whole tensor. Tied extremes share the gradient.
Var ReduceSum(const Arg& x);
Var ReduceSum(const Arg& x, const Ints& axes, bool keep_dims = false);
Var ReduceMax(const Arg& x);
Var ReduceMax(const Arg& x, const Ints& axes, bool keep_dims = false);
Var ReduceMin(const Arg& x);
Var ReduceMin(const Arg& x, const Ints& axes, bool keep_dims = false);
// The reverse of BroadcastTo.
Var SumTo(const Arg& x, const Shape& shape);
Var CumSum(const Arg& x, int64_t axis);
// The int64 positions that sort along `axis`. Stable; NaN is the largest value.
Var ArgSort(const Arg& x, int64_t axis, bool descending = false);

struct MatmulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};
// Multiplies the last two axes and broadcasts the others. A vector acts as in NumPy.
Var Matmul(const Arg& a, const Arg& b, const MatmulOptions& options = {});

// Picks along `axis` by int64 `index`, which has x's rank and elsewhere x's size or 1. An index out
// of range gives 0, so pass data through CheckedIndex first.
Var GatherAlong(const Arg& x, const Arg& index, int64_t axis);
// The transpose of GatherAlong: adds `values` into zeros that are `length` long on `axis`.
Var ScatterAlong(const Arg& values, const Arg& index, int64_t axis, const Dim& length);

// [batch, channels, spatial...] to [batch, channels, taps, output...], with `fill` for padding.
// window.h lists the attributes.
Var Unfold(const Arg& x, const Ints& kernel, const Attrs& window, double fill = 0);
// The transpose of Unfold: sums the windows back into the shape `image`.
Var Fold(const Arg& windows, const Shape& image, const Ints& kernel, const Attrs& window);

// Returns x, but refuses the whole run, before any state changes, if the result is needed and `ok`
// is false anywhere. In `message`, {0}, {1} and so on stand for the elements of `shown` there; each
// is a scalar or has ok's shape. The first axis of `ok` is reported as the batch row.
Var Checked(const Arg& x, const Arg& ok, const std::string& message, const Vars& shown = {});

}  // namespace scull
