// What the kernels' definitions share: the usual ways to lay out an op's operands, each of which
// can be a KernelDef's `write`, and the parts of specs and claims that several have in common.
#pragma once

#include <functional>

#include "scull/executor/kernel_defs/kernel_list.h"
#include "scull/framework/primitives/window.h"

namespace scull::kernels {

using Claim = std::optional<KernelSpec>;
using Written = absl::StatusOr<Views>;

inline constexpr DType kFloat = DType::kFloat32;
// The length of each axis in a KernelDef's `sample`.
inline constexpr int64_t kSampleSize = 64;

// Emits the call with every operand dense, in the order that `order_of` gives for its rank and its
// position, which counts through the inputs and then the outputs.
Views WriteDense(const OpUse& op, const KernelCall& call, Views in, StepWriter& out,
                 const std::function<AxisOrder(size_t rank, size_t position)>& order_of);
// Every operand is row-major.
Written WriteRowMajor(const OpUse& op, KernelCall call, Views in, StepWriter& out);
// Every operand is an image with its channels last.
Written WriteChannelsLast(const OpUse& op, KernelCall call, Views in, StepWriter& out);
// For an op of (x, weight, ...) on rows of the weight's shape. Each row is dense, but the rows
// stay in whatever order they have in memory, so a transposed x needs no copy.
Written WriteRows(const OpUse& op, KernelCall call, Views in, StepWriter& out);
// Emits the call on `in` as they are, and returns the op's one output, which is row-major.
Views EmitOne(const OpUse& op, const KernelCall& call, Views in, StepWriter& out);

// The labels in row-major order. It adds a step that refuses the run if one is not below `count`.
View CheckedLabels(const View& given, int64_t count, StepWriter& out);

// Whether the first input is float32, and every input has elements.
bool IsFloat32AndNotEmpty(const OpUse& op);
// The attribute "axis", as an axis of the first output that counts from the front.
int AxisOf(const OpUse& op);
inline float EpsilonOf(const OpUse& op) { return static_cast<float>(op.attrs.Float("epsilon")); }
// The dims or the strides of a stack of matrices, without the last two.
inline Ints BatchOf(const Ints& axes) { return {axes.begin(), axes.end() - 2}; }
inline int64_t PointsOf(const Extent& e) { return ElementCount({e.dims, e.dims + e.rank}); }
// Fails if `dims` would not fit an Extent.
absl::Status CheckRank(const Ints& dims);

WindowAxis ToWindowAxis(const WindowDim& dim);
// Fast kernels take images of [batch, channels] and at most a height and a width.
inline constexpr size_t kMostImageRank = 4;
// The window along the height and the width. An image with one spatial axis is a single row.
std::pair<WindowAxis, WindowAxis> PlaneWindow(const Ints& image, const Ints& kernel,
                                              const Attrs& attrs);

// The cost of a convolution, whose spec is cpu::ConvSpec or like it. Its gradients cost the same.
template <typename Spec>
Cost ConvCost(const Spec& spec, const Traffic& traffic) {
  const double outputs = static_cast<double>(spec.batch * spec.out_channels) *
                         static_cast<double>(spec.height.output * spec.width.output);
  const int64_t taps = spec.in_channels / spec.groups * spec.height.kernel * spec.width.kernel;
  return {2 * outputs * static_cast<double>(taps), traffic.bytes()};
}

}  // namespace scull::kernels
