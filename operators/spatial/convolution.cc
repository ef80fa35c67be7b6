#include "scull/operators/spatial/convolution.h"

#include <algorithm>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/spatial/window_options.h"

namespace scull {
namespace {

// The filter and perhaps the bias, or nothing after an error.
template <typename Options>
Vars FilterAndBias(const Var& x, int rank, const Options& options, bool transposed) {
  const Builder builder = x.builder();
  CheckOption(builder, options.channels > 0, "channels", options.channels, "1 or more");
  CheckSizes(builder, "kernel", options.kernel, rank);
  if (!IsImage(x, rank) || !HasFixedFeatures(x, 1)) return {};
  const int64_t inputs = x.dim(1).value(), outputs = options.channels, groups = options.groups;
  if (!CheckOption(builder, groups > 0 && inputs % groups == 0 && outputs % groups == 0, "groups",
                   groups,
                   Text("a divisor of ", inputs, " input and ", outputs, " output channels"))) {
    return {};
  }
  Ints filter = transposed ? Ints{inputs, outputs / groups} : Ints{outputs, inputs / groups};
  std::ranges::copy(options.kernel.ForRank(rank), std::back_inserter(filter));
  return WeightAndBias(x, filter, outputs, options);
}

Var Conv(const std::string& name, const Var& x, int rank, const ConvOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  Vars operands = FilterAndBias(x, rank, options, false);
  operands.insert(operands.begin(), x);
  return builder.Op("conv", operands,
                    WindowAttrsFrom(options, options.stride, rank).With("groups", options.groups));
}

Var WithTrailingZeros(const Var& x, int64_t axis, int64_t count) {
  if (count == 0 || !x.ok()) return x;
  Shape along(x.rank(), 1);
  along[axis] = x.dim(axis);
  return ScatterAlong(x, Iota(x.builder(), along, axis), axis, x.dim(axis) + count);
}

Var ConvTranspose(const std::string& name, Var x, int rank, const ConvTransposeOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const Attrs window = WindowAttrsFrom(options, options.stride, rank);
  const Ints& pads = window.IntList("pads");
  CheckSizes(builder, "stride", options.stride, rank);
  CheckSizes(builder, "dilation", options.dilation, rank);
  CheckSizes(builder, "output_padding", options.output_padding, rank, 0);
  CheckOption(builder, std::ssize(pads) / 2 == rank, "padding", options.padding.values(),
              "one size, one for each axis, or two for each");
  const Vars parameters = FilterAndBias(x, rank, options, true);
  if (!builder.status().ok()) return builder.Fail(builder.status());

  Shape shape = {x.dim(0), options.channels};
  for (int i = 0; i < rank; ++i) {
    const int64_t stride = window.IntList("stride")[i], dilation = window.IntList("dilation")[i];
    const int64_t extra = options.output_padding.ForRank(rank)[i];
    CheckOption(builder, extra < std::max(stride, dilation), "output_padding", extra,
                Text("less than the stride ", stride, " or the dilation ", dilation));
    const Dim span = (parameters[0].dim(i + 2) - 1) * dilation + 1;
    shape.push_back((x.dim(i + 2) - 1) * stride + span + extra - pads[i] - pads[rank + i]);
    // Each whole stride of extra output is one more window, which needs an input.
    x = WithTrailingZeros(x, i + 2, extra / stride);
  }
  Var y = builder.Op("conv_input_grad", {x, parameters[0]},
                     window.With("groups", options.groups).With("shape", shape));
  if (!options.bias) return y;
  Shape per_channel(rank + 1, 1);
  per_channel[0] = options.channels;
  return y + Reshape(parameters[1], per_channel);
}

}  // namespace

Var Conv1D(const std::string& name, const Arg& x, const ConvOptions& options) {
  return Conv(name, x, 1, options);
}

Var Conv2D(const std::string& name, const Arg& x, const ConvOptions& options) {
  return Conv(name, x, 2, options);
}

Var DepthwiseConv2D(const std::string& name, const Arg& x, const DepthwiseConvOptions& options) {
  Builder builder = x.builder();
  {
    const auto in_scope = builder.InScope(name);
    constexpr int64_t kLargestMultiplier = 1 << 16;
    CheckOption(builder, options.multiplier > 0 && options.multiplier <= kLargestMultiplier,
                "multiplier", options.multiplier, Text("1 to ", kLargestMultiplier));
    if (!IsImage(x, 2) || !HasFixedFeatures(x, 1)) return builder.Fail(builder.status());
  }
  return Conv2D(name, x,
                {.channels = (x.dim(1) * options.multiplier).value(),
                 .kernel = options.kernel,
                 .stride = options.stride,
                 .padding = options.padding,
                 .pad_mode = options.pad_mode,
                 .dilation = options.dilation,
                 .groups = x.dim(1).value(),
                 .bias = options.bias,
                 .weight_init = options.weight_init,
                 .bias_init = options.bias_init});
}

Var DynamicDepthwiseConv2D(const Arg& x, const Arg& filter,
                           const DynamicDepthwiseConvOptions& options) {
  Builder builder = x.builder();
  if (!IsImage(x, 2) || !HasFixedFeatures(x, 1)) return builder.Fail(builder.status());
  const Dim rows = x.dim(0), channels = x.dim(1);
  const bool for_each_row = filter.rank() == 5 && filter.dim(0) == rows;
  const Shape one(filter.shape().begin() + (for_each_row ? 1 : 0), filter.shape().end());
  if (one.size() != 4 || !IsConstant(one) || one[1] != 1 ||
      one[0] / channels * channels != one[0]) {
    return builder.Fail(Text("the filter is ", filter.shape(), ", expected [a multiple of ",
                             channels, ", 1, height, width], or that for each of ", rows, " rows"));
  }
  const Attrs window = WindowAttrsFrom(options, options.stride, 2);
  if (!for_each_row)
    return builder.Op("conv", {x, filter}, window.With("groups", channels.value()));

  const Var windows = Unfold(x, ToInts({one[2], one[3]}), window);
  const Dim taps = windows.dim(2), height = windows.dim(3), width = windows.dim(4);
  const Var weights = Reshape(filter, {rows, channels, one[0] / channels, taps});
  const Var y = Matmul(weights, Reshape(windows, {rows, channels, taps, height * width}));
  return Reshape(y, {rows, one[0], height, width});
}

Var ConvTranspose1D(const std::string& name, const Arg& x, const ConvTransposeOptions& options) {
  return ConvTranspose(name, x, 1, options);
}

Var ConvTranspose2D(const std::string& name, const Arg& x, const ConvTransposeOptions& options) {
  return ConvTranspose(name, x, 2, options);
}

void AddConvolutions(Catalogue& catalogue) {
  AddOps(catalogue, ConvolutionOps());
  catalogue.AddLayer<ConvOptions>("conv1d", "Convolution over [batch, channels, length].", Conv1D);
  catalogue.AddLayer<ConvOptions>("conv2d", "Convolution over [batch, channels, height, width].",
                                  Conv2D);
  catalogue.AddLayer<DepthwiseConvOptions>(
      "depthwise_conv2d", "Convolution of each channel on its own.", DepthwiseConv2D);
  catalogue.AddLayer<DynamicDepthwiseConvOptions>(
      "dynamic_depthwise_conv2d", "Depthwise convolution whose filter is the second input.",
      DynamicDepthwiseConv2D);
  catalogue.AddLayer<ConvTransposeOptions>("conv_transpose1d", "The transpose of conv1d.",
                                           ConvTranspose1D);
  catalogue.AddLayer<ConvTransposeOptions>("conv_transpose2d", "The transpose of conv2d.",
                                           ConvTranspose2D);
}

}  // namespace scull
