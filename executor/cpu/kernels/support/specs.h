// A spec is the plain struct that tells a kernel what to compute: sizes, strides and options, but
// no pointers. Each kernel declares its spec in its own header. This one holds the parts that specs
// share, and the spec of the map, which the passes themselves assemble.
//
// In every spec, strides count elements, and may be zero (a broadcast) or negative (a reversal).
// Outputs are dense and row-major, and overlap no input unless a comment allows it. Any size may be
// zero unless a comment forbids it.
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

// No kernel has more inputs or outputs than the largest map.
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

// The functions that kernels can apply to each element. kTanhGelu is GELU's tanh form.
enum class Activation : uint8_t { kNone, kRelu, kRelu6, kHardSwish, kSwish, kGelu, kTanhGelu };

// Float32 work that a product or convolution takes over from the steps around it, which saves
// passes over memory. Channels are the columns of a product.
struct Fusion {
  // The second operand is what the device's packing kernel made of it.
  bool packed;
  // The image is read as NormalizeSpec's kernel would have written it, with no addend.
  bool normalizes_input;
  Activation input_activation;
  // The result, in this order, gets a bias for each channel, an addend of its own shape, and an
  // activation; and then its channels' moments are taken, as by MomentsSpec's kernel.
  bool bias, addend;
  Activation activation;
  bool moments;
  // The result is a gradient, and is pulled back through the activation. The addend is then not
  // added: it is that activation's input.
  bool pulls_back;

  // Whether anything but a bias follows the sums.
  bool has_epilogue() const { return addend || activation != Activation::kNone || moments; }
};

// Where a float32 kernel uses bfloat16. A spec that allows it has a member `mixed` of this type.
struct Mixed {
  // A bit for each input, and each output, that is stored as bfloat16. The first is the lowest.
  uint8_t narrow_inputs, narrow_outputs;
  // Both factors of each product are rounded to bfloat16, and multiplied two at a time.
  bool pairs;

  bool is_narrow_input(int input) const { return (narrow_inputs >> input & 1) != 0; }
  bool is_narrow_output(int output) const { return (narrow_outputs >> output & 1) != 0; }
  bool any() const { return narrow_inputs != 0 || narrow_outputs != 0 || pairs; }
};

// Lays out weights for one algorithm: `groups` matrices, each [depth, columns], or a
// [columns, depth, 3, 3] filter.
struct PackSpec {
  enum class Layout : int64_t { kStrips, kWinograd };
  Layout layout;
  int64_t groups, depth, columns;
  int64_t group_stride, depth_stride, column_stride;
  int64_t floats;  // Of the result; a pair of bfloat16 counts as one.
  Mixed mixed;
  // If not 0, `depth` counts a filter's input channels, each of which has this many adjacent taps.
  // A pair is then the same tap of two channels.
  int64_t taps;
};

// A window sliding along one axis. Tap t of output o reads input o * stride + t * dilation -
// pad_before. That may be outside [0, input) by any amount, even past pad_after.
struct WindowAxis {
  int64_t input, output, kernel, stride, dilation, pad_before, pad_after;
};

}  // namespace scull
