// Max and average pooling, and their gradients.
#include <limits>

#include "scull/framework/primitives.h"
#include "scull/framework/primitives/window.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

// The axis of Unfold's result that runs over a window.
constexpr int64_t kTapAxis = 2;

const Ints& PoolKernelOf(C op) { return op.attrs().IntList("kernel"); }

// The pooled values and, for max pooling, the number of each winning tap. Backward keeps only the
// taps, so they are as small as they can be.
absl::StatusOr<Types> PoolResults(const Type& image, const Attrs& attrs) {
  const Ints& kernel = attrs.IntList("kernel");
  SCULL_RETURN_IF_ERROR(SameAsFloatInput({image}, attrs).status());
  SCULL_ASSIGN_OR_RETURN(const auto window, ResolveWindow(image.shape, kernel, attrs));
  const Shape shape = WindowOutputShape({image.shape[0], image.shape[1]}, window);
  return Types{{image.dtype, shape},
               {ElementCount(kernel) <= 256 ? DType::kUInt8 : DType::kInt64, shape}};
}

absl::StatusOr<Types> InferAvgPool(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Types results, PoolResults(in[0], attrs));
  return Types{results[0]};
}

absl::StatusOr<Types> InferPoolGrad(const Types& in, const Attrs& attrs) {
  const Type image{in[0].dtype, attrs.ShapeOf("shape")};
  SCULL_ASSIGN_OR_RETURN(const Types results, PoolResults(image, attrs));
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in[0], results[0]));
  if (in.size() == 2) SCULL_RETURN_IF_ERROR(ExpectType("the taps", in[1], results[1]));
  return Types{image};
}

Vars DecomposeMaxPool(C op) {
  const Var windows = Unfold(op.x(), PoolKernelOf(op), WindowAttrsOf(op.attrs()),
                             -std::numeric_limits<double>::infinity());
  return {ReduceMax(windows, {kTapAxis}),
          Cast(ArgMax(windows, {.axis = kTapAxis}), op.output_types()[1].dtype)};
}

// Folds `windows`, after repeating it over the taps if it has one value for each window.
Var SpreadBack(C op, const Var& windows) {
  Shape shape = windows.shape();
  if (windows.ok()) shape[kTapAxis] = ElementCount(PoolKernelOf(op));
  return Fold(BroadcastTo(windows, shape), op.output_types()[0].shape, PoolKernelOf(op),
              WindowAttrsOf(op.attrs()));
}

Vars DecomposeMaxPoolGrad(C op) {
  Shape taps(op.x().rank() - 1, 1);
  taps[0] = ElementCount(PoolKernelOf(op));
  const Var winner = Unsqueeze(Cast(op.x(1), DType::kInt64), kTapAxis);
  const Var wins = Equal(winner, Iota(op.builder(), taps, 0));
  return {SpreadBack(op, Where(wins, Unsqueeze(op.x(0), kTapAxis), 0))};
}

// How many taps of each window count, over the output's spatial axes.
Var WindowDivisor(C op, const Shape& image) {
  const Builder builder = op.builder();
  const std::vector<WindowDim> window = *ResolveWindow(image, PoolKernelOf(op), op.attrs());
  const bool padded = op.attrs().Flag("count_padding");
  Var count = op.builder().Scalar(1, DType::kInt64);
  for (const WindowDim& axis : window) {
    const Shape grid = {axis.output, axis.kernel};
    const Var starts = Iota(builder, grid, 0) * axis.stride;
    const Var at = starts + Iota(builder, grid, 1) * axis.dilation;  // From the padding's start.
    const Var past_start = at >= DimValue(builder, padded ? 0 : axis.pad_before);
    const Var inside =
        past_start &
        (at < DimValue(builder, axis.pad_before + axis.input + (padded ? axis.pad_after : 0)));
    const Var along_axis = ReduceSum(Cast(inside, DType::kInt64), {1});
    count = Unsqueeze(count, -1) * along_axis;
  }
  return Cast(Maximum(count, 1), op.x().dtype());
}

Vars DecomposeAvgPool(C op) {
  const Var sums =
      ReduceSum(Unfold(op.x(), PoolKernelOf(op), WindowAttrsOf(op.attrs())), {kTapAxis});
  return {sums / WindowDivisor(op, op.x().shape())};
}

Vars DecomposeAvgPoolGrad(C op) {
  return {
      SpreadBack(op, Unsqueeze(op.x() / WindowDivisor(op, op.output_types()[0].shape), kTapAxis))};
}

Vars GradientBy(const char* type, G g, const Vars& operands) {
  return {g.builder().Op(type, operands, g.attrs().With("shape", g.x().shape()))};
}

OpDef Pool(const char* type) {
  return WithWindowAttrs(OpDef(type)).RequiredAttr("kernel", AttrKind::kInts);
}
OpDef PoolGrad(const char* type) {
  return Pool(type).RequiredAttr("shape", AttrKind::kShape).Infers(InferPoolGrad);
}

}  // namespace

std::vector<OpDef> PoolingOps() {
  return {
      Pool("max_pool")
          .Outputs(2)
          .Infers([](const Types& in, const Attrs& attrs) { return PoolResults(in[0], attrs); })
          .Decomposes(DecomposeMaxPool)
          .Gradient([](G g) { return GradientBy("max_pool_grad", g, {g.dy(), g.y(1)}); }),
      PoolGrad("max_pool_grad").Inputs(2).Decomposes(DecomposeMaxPoolGrad),
      Pool("avg_pool")
          .OptionalAttr("count_padding", true)
          .Infers(InferAvgPool)
          .Decomposes(DecomposeAvgPool)
          .Gradient([](G g) { return GradientBy("avg_pool_grad", g, {g.dy()}); }),
      PoolGrad("avg_pool_grad")
          .OptionalAttr("count_padding", true)
          .Decomposes(DecomposeAvgPoolGrad),
  };
}

}  // namespace scull
