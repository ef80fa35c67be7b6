#include "scull/operators/nn/normalization.h"

#include <limits>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/layer_parameters.h"

namespace scull {
namespace {

// The operands of a norm op. A weight or bias that is not learned is a constant.
Vars NormOperands(const Var& x, const Shape& shape, bool weight, bool bias,
                  const Initializer& weight_init = {}) {
  Builder builder = x.builder();
  const auto operand = [&](const char* name, bool learned, double first, const Initializer& given) {
    if (!learned) return BroadcastTo(builder.Scalar(first, x.dtype()), shape);
    if (!IsConstant(shape)) {
      return builder.Fail(Text("the input is ", x.type(), ", so the ", name, " would be ", shape,
                               ", expected fixed sizes; set affine to false"));
    }
    return builder.Parameter(name, ToInts(shape), given ? given : ConstantInit(first), x.dtype());
  };
  return {x, operand("weight", weight, 1, weight_init), operand("bias", bias, 0, {})};
}

bool HasChannels(const Var& x, int least_rank) {
  if (x.rank() >= least_rank) return HasFixedFeatures(x, 1);
  x.builder().Fail(Text("the input is ", x.type(), ", expected [batch, channels, ...] with ",
                        least_rank, " or more axes"));
  return false;
}

Var OverLastAxes(const std::string& name, const Var& x, const LayerNormOptions& options,
                 int64_t default_axis, bool centered) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const absl::StatusOr<int> axis = ResolveAxis(options.axis.value_or(default_axis), x.rank());
  if (!axis.ok()) return builder.Fail(axis.status());
  if (const auto types = SameAsFloatInput({x.type()}, {}); !types.ok()) {
    return builder.Fail(types.status());
  }
  const Shape shape(x.shape().begin() + *axis, x.shape().end());
  return builder.Op("layer_norm",
                    NormOperands(x, shape, options.affine, options.affine && options.bias),
                    {{"axis", *axis}, {"epsilon", options.epsilon}, {"centered", centered}});
}

Var OverGroups(const Var& x, const GroupNormOptions& options) {
  return x.builder().Op("group_norm", NormOperands(x, {x.dim(1)}, options.affine, options.affine),
                        {{"groups", options.groups}, {"epsilon", options.epsilon}});
}

}  // namespace

Var BatchNorm(const std::string& name, const Arg& x, const BatchNormOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const double momentum = options.momentum;
  CheckOption(builder, momentum >= 0 && momentum <= 1, "momentum", momentum, "0 to 1");
  if (!HasChannels(x, 2)) return builder.Fail(builder.status());

  const Ints channels = {x.dim(1).value()};
  Vars operands = NormOperands(x, {x.dim(1)}, options.affine, options.affine, options.weight_init);
  const Var mean = builder.State("running_mean", channels, ConstantInit(0), x.dtype());
  const Var variance = builder.State("running_var", channels, ConstantInit(1), x.dtype());
  operands.insert(operands.end(), {mean, variance});
  const Vars results = builder.OpOutputs("batch_norm", operands, {{"epsilon", options.epsilon}});

  // The op may return a running statistic as it is. Written as a difference, the update then leaves
  // its bits unchanged.
  const auto in_training = builder.InTrainingOnly();
  const auto track = [&](const Var& state, const Var& seen) {
    const Var before = WithdrawAssign(state);
    builder.Assign(state, before + (seen - before) * momentum);
  };
  track(mean, results[1]);
  track(variance, results[2]);
  return results[0];
}

Var LayerNorm(const std::string& name, const Arg& x, const LayerNormOptions& options) {
  return OverLastAxes(name, x, options, -1, true);
}

Var LayerNorm2D(const std::string& name, const Arg& x, const LayerNormOptions& options) {
  return OverLastAxes(name, x, options, -2, true);
}

Var RmsNorm(const std::string& name, const Arg& x, const RmsNormOptions& options) {
  const double epsilon = options.epsilon.value_or(x.dtype() == DType::kFloat64
                                                      ? std::numeric_limits<double>::epsilon()
                                                      : std::numeric_limits<float>::epsilon());
  return OverLastAxes(name, x, {.epsilon = epsilon, .affine = options.affine, .bias = false},
                      options.axis, false);
}

Var GroupNorm(const std::string& name, const Arg& x, const GroupNormOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  return HasChannels(x, 2) ? OverGroups(x, options) : builder.Fail(builder.status());
}

Var InstanceNorm(const std::string& name, const Arg& x, const InstanceNormOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  if (!HasChannels(x, 3)) return builder.Fail(builder.status());
  return OverGroups(x, {x.dim(1).value(), options.epsilon, options.affine});
}

Var L2Norm(const Arg& x, const L2NormOptions& options) {
  CheckNonNegative(x.builder(), "epsilon", options.epsilon);
  // The floor goes under the root, whose slope at 0 is infinite.
  const Var squares = ReduceSum(Square(x), {options.axis}, true);
  return x / Sqrt(Maximum(squares, options.epsilon * options.epsilon));
}

Var L2SquaredNorm(const Arg& x) { return ReduceSum(Square(x)) * 0.5; }

void AddNormalization(Catalogue& catalogue) {
  AddOps(catalogue, NormalizationOps());
  catalogue.AddLayer<BatchNormOptions>(
      "batch_norm", "Normalises each channel over the batch, and keeps running statistics.",
      BatchNorm);
  catalogue.AddLayer<LayerNormOptions>("layer_norm", "Normalises over the last axis.", LayerNorm);
  catalogue.AddLayer<LayerNormOptions>("layer_norm2d", "Normalises over the last two axes.",
                                       LayerNorm2D);
  catalogue.AddLayer<RmsNormOptions>(
      "rms_norm", "Divides by the root mean square over the last axis.", RmsNorm);
  catalogue.AddLayer<GroupNormOptions>("group_norm", "Normalises each row's groups of channels.",
                                       GroupNorm);
  catalogue.AddLayer<InstanceNormOptions>("instance_norm", "Normalises each row's channels.",
                                          InstanceNorm);
  catalogue.AddLayer<L2NormOptions>("l2_norm", "x over its Euclidean length along an axis.",
                                    L2Norm);
  catalogue.AddLayer("l2_squared_norm", "Half the sum of all squares.", L2SquaredNorm);
}

}  // namespace scull
