// These rules import pooling, over windows and over whole images, and MaxUnpool.

#include "scull/framework/primitives/window.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/nn/window_rules.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

absl::StatusOr<Attrs> PoolWindowOf(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs window, WindowOf(use));
  if (!use.has("kernel_shape")) return InvalidArgument("it needs the attribute kernel_shape");
  SCULL_ASSIGN_OR_RETURN(const Ints kernel,
                         WindowSetting(use, "kernel_shape", use.x().rank() - 2, 1));
  return window.With("kernel", kernel);
}

// Where each winning tap lies among all the elements of the input.
absl::StatusOr<Var> FlatPositions(const NodeUse& use, const Attrs& attrs, const Var& taps) {
  const Builder builder = use.builder();
  SCULL_RETURN_IF_ERROR(builder.status());
  const Shape& image = use.x().shape();
  SCULL_ASSIGN_OR_RETURN(const auto window, ResolveWindow(image, attrs.IntList("kernel"), attrs));
  const auto along = [&](int axis) { return PositionsAlong(taps, axis); };
  const auto spatial = image.begin() + 2;
  Var flat = (along(0) * DimValue(builder, image[1]) + along(1)) *
             DimValue(builder, Product({spatial, image.end()}));
  Var tap = Cast(taps, DType::kInt64);
  for (int i = static_cast<int>(window.size()) - 1; i >= 0; --i) {
    const WindowDim& axis = window[i];
    const Var start = along(i + 2) * axis.stride - DimValue(builder, axis.pad_before);
    const Var at = start + Remainder(tap, axis.kernel) * axis.dilation;
    const Dim step = use.Flag("storage_order") ? Product({spatial, spatial + i})
                                               : Product({spatial + i + 1, image.end()});
    // Padding wins only in a window of -inf.
    flat = flat + Maximum(at, 0) * DimValue(builder, step);
    tap = tap / axis.kernel;
  }
  return flat;
}

RuleResult MaxPool(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs attrs, PoolWindowOf(use));
  const DType dtype = use.x().dtype();
  const bool bytes = SizeOf(dtype) == 1;
  Vars results = use.builder().OpOutputs("max_pool",
                                         {bytes ? Cast(use.x(), DType::kFloat32) : use.x()}, attrs);
  if (bytes) results[0] = Cast(results[0], dtype);
  if (!use.wants(1)) return Vars{results[0]};
  SCULL_ASSIGN_OR_RETURN(results[1], FlatPositions(use, attrs, results[1]));
  return results;
}

RuleResult AveragePool(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs attrs, PoolWindowOf(use));
  return Vars{use.builder().Op("avg_pool", {use.x()},
                               attrs.With("count_padding", use.Flag("count_include_pad")))};
}

RuleResult LpPool(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs attrs, PoolWindowOf(use));
  const Var windows = Unfold(use.x(), attrs.IntList("kernel"), WindowAttrsOf(attrs));
  return Vars{Squeeze(LpNorm(windows, use.Int("p", 2), {2}), 2)};
}

RuleResult GlobalPool(const NodeUse& use) {
  const Var x = use.x();
  if (x.rank() < 3) {
    return InvalidArgument("the input is ", x.shape(), ", expected [batch, channels, spatial...]");
  }
  const Ints axes = AxisRange(2, x.rank());
  if (use.type() == "GlobalAveragePool") return Vars{ReduceMean(x, axes, true)};
  if (use.type() == "GlobalMaxPool") return Vars{ReduceMax(x, axes, true)};
  return Vars{LpNorm(x, use.Int("p", 2), axes)};
}

RuleResult MaxUnpool(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs attrs, PoolWindowOf(use));
  const Var x = use.x();
  const int rank = x.rank() - 2;
  Shape shape = x.shape();
  for (int i = 0; i < rank; ++i) {
    const Ints& pads = attrs.IntList("pads");
    shape[i + 2] = (shape[i + 2] - 1) * attrs.IntList("stride")[i] + attrs.IntList("kernel")[i] -
                   pads[i] - pads[rank + i];
  }
  if (use.x(2)) {
    SCULL_ASSIGN_OR_RETURN(shape, use.Sizes(2));
    if (std::ssize(shape) != x.rank()) {
      return InvalidArgument("output_shape is ", shape, ", expected ", x.rank(), " sizes");
    }
    shape[0] = use.Freed(shape[0], x.dim(0));
  }
  SCULL_RETURN_IF_ERROR(CheckType({x.dtype(), shape}));
  const Shape flat = {Product(x.shape())};
  const Var zeros = BroadcastTo(use.builder().Scalar(0, x.dtype()), {Product(shape)});
  return Vars{Reshape(Scatter(zeros, Reshape(use.x(1), flat), Reshape(x, flat)), shape)};
}

}  // namespace

Rules PoolingRules() {
  return {
      {"MaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       MaxPool},
      {"AveragePool", 1, 1,
       "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", AveragePool},
      {"LpPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides", LpPool},
      {"GlobalAveragePool", 1, 1, "", GlobalPool},
      {"GlobalMaxPool", 1, 1, "", GlobalPool},
      {"GlobalLpPool", 1, 1, "p", GlobalPool},
      {"MaxUnpool", 2, 3, "kernel_shape pads strides", MaxUnpool},
  };
}

}  // namespace scull
