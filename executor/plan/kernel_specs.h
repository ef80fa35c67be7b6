// What a device is asked to compute, as plain data. Depends on the standard library alone.
//
// Strides count elements, and may be zero (a broadcast) or negative (a reversal). Outputs are dense
// and row-major, and overlap no input unless a comment allows it. Any size may be zero.
#pragma once

#include <cstdint>

#include "scull/framework/primitives/scalar.h"
#include "scull/framework/types/dtype.h"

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

// Float32 work that a product or convolution takes over from the steps around it, which saves
// passes over memory. Channels are the columns of a product.
struct Fusion {
  // The second operand is what the device's packing kernel made of it.
  bool packed;
  // The image is read as NormalizeSpec's kernel would have written it, with no addend.
  bool normalizes_input, input_relu;
  // The result, in this order, gets a bias for each channel, an addend of its own shape, and a
  // ReLU; and then its channels' moments are taken, as by MomentsSpec's kernel.
  bool bias, addend, relu, moments;
};

// Lays out float32 weights for one algorithm: `groups` matrices, each [depth, columns], or a
// [columns, depth, 3, 3] filter.
struct PackSpec {
  enum class Layout : int64_t { kStrips, kWinograd };

  Layout layout;
  int64_t groups, depth, columns;
  int64_t group_stride, depth_stride, column_stride;
  int64_t floats;  // Of the result.
};

// c[batch..., m, n] = a[batch..., m, k] times b[batch..., k, n], for any number type.
struct MatmulSpec {
  DType dtype;
  Extent batch;
  Strides a_batch, b_batch;
  int64_t m, n, k;
  int64_t a_row_stride, a_column_stride;
  int64_t b_row_stride, b_column_stride;
  Fusion fusion;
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
  Fusion fusion;
  bool winograd;  // Whether that algorithm may be used.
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

// What a tensor's elements stand for: (element - zero) * scale. Float32 has scale 1 and zero 0.
struct Levels {
  DType dtype = DType::kFloat32;  // Or uint8, or int8.
  int32_t zero = 0;
  float scale = 1;
};

// A convolution of bytes by an int8 filter, which has a scale for each output channel and no zero
// point; a product is a 1x1 convolution. The result gets a bias and any addend, and is kept within
// [low, high]. It and the addend are dense NHWC.
struct Int8ConvSpec {
  int64_t batch, in_channels, out_channels, groups;
  WindowAxis height, width;
  int64_t image_stride, channel_stride, row_stride, column_stride;  // Of x.
  Levels x, addend, y;
  float low, high;
};

// Lays out a dense int8 filter, as in ConvSpec, for that convolution.
struct Int8PackSpec {
  int64_t in_channels, out_channels, groups, height, width;
  int64_t adjacent_taps;  // Nonzero if each row of a window is one run of the image's bytes.
};

// Max pooling of uint8 or int8.
struct Int8PoolSpec {
  PoolSpec pool;
  DType dtype;
};

// The rest are float32, over a dense [rows, width] with at least one element.

// Each column's mean and biased variance.
struct MomentsSpec {
  int64_t rows, width;
};

// (x - mean) * scale + shift, with those for each column; then plus an addend, and then a ReLU.
//
// Its gradient is batch norm's, where the mean and the variance are x's own. With `relu`, dy counts
// only where that formula, with no addend, is above 0.
struct NormalizeSpec {
  int64_t rows, width;
  bool relu;
  float epsilon;  // For the gradient.
};

// Kernels that take each row by itself: layer norm, softmax and cross-entropy.
struct RowsSpec {
  int64_t rows, width;
  float epsilon;
  bool centered;
};

struct GeluSpec {
  int64_t count;
  bool tanh_form;
};

// A matrix for each point of a batch. Its rows are dense.
struct Matrices {
  Strides batch;
  int64_t row_stride;
};

// softmax(scale * query * transposed key + mask) * value. Results and gradients are dense, in the
// order that their strides give; each row's log-sum-exp, and its sum of y * dy, are row-major.
struct AttentionSpec {
  Extent batch;
  int64_t queries, keys, features, value_features;
  float scale;
  bool causal;
  Matrices query, key, value, mask;
  Matrices y;  // Or dy.
  Matrices dquery, dkey, dvalue;
};

}  // namespace scull
