// These rules import the ops that slide a window over an image: convolution, pooling and their
// reverses. ConvTranspose is the gradient of a convolution with respect to its input.

#include <algorithm>

#include "scull/framework/primitives/window.h"
#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"
#include "scull/operators/tensor/reductions.h"
#include "scull/operators/tensor/shape.h"

namespace scull {
namespace {

// The node's list `name`, which must have `count` values of `least` or more, and is all `least` if
// it is left out.
absl::StatusOr<Ints> WindowSetting(const NodeUse& use, const std::string& name, size_t count,
                                   int64_t least) {
  const Ints values = use.IntList(name);
  if (values.empty()) return Ints(count, least);
  if (values.size() == count && std::ranges::min(values) >= least) return values;
  return InvalidArgument(name, " is ", values, ", expected ", count, " values of ", least,
                         " or more");
}

absl::Status CheckIsImage(const Var& x) {
  if (x.rank() >= 3) return absl::OkStatus();
  return InvalidArgument("the input is ", x.shape(), ", expected [batch, channels, spatial...]");
}

// The node's strides, dilations, pads, auto_pad and ceil_mode, as the attributes in window.h. Its
// first input must be an image, and each list has its full length.
absl::StatusOr<Attrs> WindowOf(const NodeUse& use) {
  SCULL_RETURN_IF_ERROR(CheckIsImage(use.x()));
  const size_t rank = use.x().rank() - 2;
  if (rank > 3) return Unsupported("a window over ", rank, " axes");
  SCULL_ASSIGN_OR_RETURN(const Ints stride, WindowSetting(use, "strides", rank, 1));
  SCULL_ASSIGN_OR_RETURN(const Ints dilation, WindowSetting(use, "dilations", rank, 1));
  SCULL_ASSIGN_OR_RETURN(const Ints pads, WindowSetting(use, "pads", 2 * rank, 0));
  const std::string automatic = use.String("auto_pad");
  const char* mode = "explicit";
  if (automatic == "SAME_UPPER" || automatic == "SAME_LOWER") {
    mode = automatic == "SAME_UPPER" ? "same_upper" : "same_lower";
  } else if (automatic == "VALID") {
    if (std::ranges::max(pads) > 0) return InvalidArgument("auto_pad is VALID, with pads ", pads);
  } else if (!automatic.empty() && automatic != "NOTSET") {
    return Unsupported("auto_pad '", automatic, "'");
  }
  return Attrs{{"stride", stride},
               {"dilation", dilation},
               {"pads", pads},
               {"pad_mode", mode},
               {"ceil_mode", use.Flag("ceil_mode")}};
}

absl::Status CheckFilter(const NodeUse& use) {
  const Shape& filter = use.x(1).shape();
  if (use.x(1).rank() != use.x().rank() || !IsConstant(filter)) {
    return InvalidArgument("the filter is ", filter, ", expected fixed sizes and the rank of ",
                           use.x().shape());
  }
  const Ints kernel = ToInts({filter.begin() + 2, filter.end()});
  if (use.IntList("kernel_shape", kernel) == kernel) return absl::OkStatus();
  return InvalidArgument("kernel_shape is ", use.IntList("kernel_shape"), ", but the filter is ",
                         filter);
}

Var WithChannels(const Var& x, const Dim& channels) {
  return x.dim(1).is_constant() ? x : NodeUse::WithSize(x, 1, channels);
}

RuleResult Conv(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs window, WindowOf(use));
  SCULL_RETURN_IF_ERROR(CheckFilter(use));
  const int64_t groups = use.Int("group", 1);
  Vars operands = {WithChannels(use.x(), use.x(1).dim(1) * groups), use.x(1)};
  if (use.x(2)) operands.push_back(use.x(2));
  return Vars{use.builder().Op("conv", operands, window.With("groups", groups))};
}

// The spatial sizes that the node asks for, by a list or by auto_pad; none if its pads decide.
absl::StatusOr<Shape> WantedSizes(const NodeUse& use, const Attrs& window) {
  const Ints& stride = window.IntList("stride");
  Ints given = use.IntList("output_shape");
  if (given.size() == stride.size() + 2) given.erase(given.begin(), given.begin() + 2);
  if (!given.empty() && (given.size() != stride.size() || std::ranges::min(given) < 1)) {
    return InvalidArgument("output_shape is ", given, ", expected ", stride.size(), " sizes");
  }
  Shape sizes = ToShape(given);
  if (!sizes.empty() || window.String("pad_mode") == "explicit") return sizes;
  for (int i = 0; i < std::ssize(stride); ++i) sizes.push_back(use.x().dim(i + 2) * stride[i]);
  return sizes;
}

RuleResult ConvTranspose(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs window, WindowOf(use));
  SCULL_RETURN_IF_ERROR(CheckFilter(use));
  const Var filter = use.x(1), bias = use.x(2);
  const int rank = filter.rank() - 2;
  SCULL_ASSIGN_OR_RETURN(const Ints extra, WindowSetting(use, "output_padding", rank, 0));
  SCULL_ASSIGN_OR_RETURN(const Shape wanted, WantedSizes(use, window));

  const int64_t groups = use.Int("group", 1);
  Var x = WithChannels(use.x(), filter.dim(0));
  Shape shape = {x.dim(0), filter.dim(1) * groups};
  Ints pads = window.IntList("pads");
  for (int i = 0; i < rank && x.ok(); ++i) {
    const int64_t stride = window.IntList("stride")[i];
    const Dim reach =
        (x.dim(i + 2) - 1) * stride + (filter.dim(i + 2) - 1) * window.IntList("dilation")[i] + 1;
    shape.push_back(wanted.empty() ? reach + extra[i] - pads[i] - pads[rank + i] : wanted[i]);
    const Dim surplus = reach + extra[i] - shape.back();
    if (!surplus.is_valid()) return InvalidArgument("the output is too large");
    if (!surplus.is_constant()) return Unsupported("output_shape on an input of ", x.shape());
    if (!wanted.empty()) {
      const int64_t total = std::max<int64_t>(surplus.value(), 0);
      pads[i] = window.String("pad_mode") == "same_upper" ? total / 2 : total - total / 2;
      pads[rank + i] = total - pads[i];
    }
    // Each whole stride of output beyond the reach is one more window, which needs an input.
    const Dim windows = (Dim(extra[i]) + pads[i] + pads[rank + i] - surplus) / stride;
    if (windows != 0) x = Pad(x, {.padding = Ints{0, windows.value()}, .axes = {i + 2}});
  }
  const Attrs placed = window.With("pads", pads).With("pad_mode", "explicit");
  const Var y = use.builder().Op("conv_input_grad", {x, filter},
                                 placed.With("groups", groups).With("shape", shape));
  if (!bias) return Vars{y};
  Shape per_channel(rank + 1, 1);
  per_channel[0] = shape[1];
  return Vars{y + Reshape(bias, per_channel)};
}

absl::StatusOr<Attrs> PoolWindowOf(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Attrs window, WindowOf(use));
  if (!use.has("kernel_shape")) return InvalidArgument("it needs the attribute kernel_shape");
  SCULL_ASSIGN_OR_RETURN(const Ints kernel,
                         WindowSetting(use, "kernel_shape", use.x().rank() - 2, 1));
  return window.With("kernel", kernel);
}

// Where each winning tap lies among all the elements of the input.
absl::StatusOr<Var> FlatTapPositions(const NodeUse& use, const Attrs& attrs, const Var& taps) {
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
  SCULL_ASSIGN_OR_RETURN(results[1], FlatTapPositions(use, attrs, results[1]));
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
  SCULL_RETURN_IF_ERROR(CheckIsImage(x));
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

Rules WindowRules() {
  return {
      {"Conv", 2, 3, "auto_pad dilations group kernel_shape pads strides", Conv},
      {"ConvTranspose", 2, 3,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       ConvTranspose},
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
