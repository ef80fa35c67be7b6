// What a device is asked to compute, as plain data. Depends on the standard library alone.
//
// Strides count elements, and may be zero (a broadcast) or negative (a reversal). Outputs are dense
// and row-major, and overlap no input unless a comment allows it. Any size may be zero.
#pragma once

#include <cstdint>

#include "scull/framework/dtype.h"
#include "scull/framework/scalar.h"

namespace scull {

inline constexpr int kMaxRank = 8;

// An iteration space, outermost axis first. Rank 0 is one point.
struct Extent {
  int32_t rank;
  int64_t dims[kMaxRank];
};

// One stride for each axis of an Extent.
struct Strides {
  int64_t of[kMaxRank];
};

inline constexpr int kMaxMapInputs = 12;
inline constexpr int kMaxMapOutputs = 6;
inline constexpr int kMaxMapInstructions = 64;

// Defines one value from earlier ones.
struct MapInstruction {
  enum class Kind : uint8_t {
    kLoad,      // The element of input operands[0].
    kIndex,     // The int64 `bits` plus the offset that input operands[0]'s strides give. That
                // input has no memory, and its pointer is null.
    kConstant,  // The value whose bytes start `bits`.
    kCompute,   // `op` of the values that instructions operands[0..Arity(op)) define.
  };
  Kind kind;
  Scalar op;
  DType dtype;  // Of the result.
  uint8_t operands[3];
  int64_t bits;
};

// A fused element-wise computation: the instructions run at every point of the extent.
//
// An output may be the very memory of an input that is read densely, element for element; every
// instruction still sees the old value. Any instruction may be an output, and more than once.
struct MapSpec {
  Extent extent;
  int32_t input_count;
  int32_t output_count;
  int32_t instruction_count;
  Strides inputs[kMaxMapInputs];
  uint8_t outputs[kMaxMapOutputs];  // The instruction that each output stores.
  MapInstruction instructions[kMaxMapInstructions];
};

// Reduces a dense [outer, length, inner] to [outer, inner]. A length of 0 gives the identity (for
// the maximum of floats, -inf).
struct ReduceSpec {
  Scalar op;  // kAdd, kMax or kMin.
  DType dtype;
  int64_t outer, length, inner;
};

// Inclusive running sums along the middle axis of a dense [outer, length, inner].
struct CumSumSpec {
  DType dtype;
  int64_t outer, length, inner;
};

// The int64 positions that sort the middle axis of a dense [outer, length, inner]. Stable, in both
// directions; NaN counts as the largest value.
struct ArgSortSpec {
  DType dtype;
  bool descending;
  int64_t outer, length, inner;
};

// c[batch..., m, n] = a[batch..., m, k] times b[batch..., k, n], for any number type.
struct MatmulSpec {
  DType dtype;
  Extent batch;
  Strides a_batch, b_batch;
  int64_t m, n, k;
  int64_t a_row_stride, a_column_stride;
  int64_t b_row_stride, b_column_stride;
};

// Moves elements between a table and a list, both dense, that have the same extent except along
// `axis`. int64 indices, read through `index` over the list's extent, say where along that axis of
// the table each element of the list belongs.
//
// Gather writes the list; an index outside [0, table_length) gives 0. Scatter writes the table:
// zeros, plus the list's elements in order; such an index is skipped.
struct IndexedSpec {
  DType dtype;
  Extent list;
  int32_t axis;
  int64_t table_length;
  Strides index;
};

// Overwrites rows of a dense [table_rows, row_bytes] in place, from a dense list of `count` rows
// and their dense int64 numbers, in order. A number outside the table is skipped.
struct PutRowsSpec {
  int64_t count, table_rows, row_bytes;
};

// Joins each dense [outer, row_bytes[i]] into one [outer, sum of row_bytes].
struct ConcatSpec {
  int32_t count;
  int64_t outer;
  int64_t row_bytes[kMaxMapInputs];
};

// A window sliding along one axis. Tap t of output o reads input o * stride + t * dilation -
// pad_before. That may be outside [0, input) by any amount, even past pad_after.
struct WindowAxis {
  int64_t input, output, kernel, stride, dilation, pad_before, pad_after;
};

inline constexpr int kMaxWindowRank = 3;

// Unfold copies dense [planes, input...] to [planes, kernel..., output...], with the value whose
// bytes start `fill_bits` outside the input. Fold is its transpose: it sums back into the input.
struct UnfoldSpec {
  DType dtype;
  int32_t rank;
  int64_t planes;
  WindowAxis axes[kMaxWindowRank];
  int64_t fill_bits;
};

// A float32 convolution and its gradients. Images are dense NHWC; the filter is dense
// [out_channels, in_channels / groups, kernel height, kernel width].
struct ConvSpec {
  int64_t batch, in_channels, out_channels, groups;
  WindowAxis height, width;
};

// Float32 pooling and its gradients, over dense NHWC.
//
// Max pooling can also write, as uint8 in the output's shape, the row-major number of the winning
// tap: the first NaN, or else the first of the largest. Taps outside the input count as -inf, and a
// gradient sent to one is dropped. The window has at most 256 taps.
//
// Average pooling divides by the number of taps inside the input or, with `count_padding`, inside
// the padded input; a window with no such tap gives 0.
struct PoolSpec {
  int64_t batch, channels;
  WindowAxis height, width;
  bool count_padding;
};

}  // namespace scull
