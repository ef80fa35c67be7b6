// These rules import the normalisations that do not depend on the mode. Batch norm is in mode.cc.
#include <algorithm>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/element_wise.h"
#include "scull/operators/tensor/reductions.h"
#include "scull/operators/tensor/shape.h"

namespace scull {
namespace {

double EpsilonOf(const NodeUse& use) { return use.Float("epsilon", 1e-5); }

absl::Status CheckChannels(const Var& x) {
  if (x.rank() >= 2) return absl::OkStatus();
  return InvalidArgument("the input is ", x.shape(), ", expected [batch, channels, ...]");
}

RuleResult OverGroups(const NodeUse& use) {
  Var x = use.x(), weight = use.x(1), bias = use.x(2);
  SCULL_RETURN_IF_ERROR(CheckChannels(x));
  if (weight.rank() != 1) return InvalidArgument("the scale is ", weight.shape(), ", not a vector");
  const bool grouped = use.type() == "GroupNormalization";
  // Before opset 21, the op had a scale and a bias for each group instead of each channel.
  const bool per_group = grouped && use.opset() < 21;
  if (!x.dim(1).is_constant() && !per_group) x = NodeUse::WithSize(x, 1, weight.dim(0));
  if (!x.dim(1).is_constant()) return Unsupported("an input of ", x.dim(1), " channels");
  const int64_t channels = x.dim(1).value(), groups = grouped ? use.Int("num_groups") : channels;
  if (per_group && groups > 0 && channels > groups && weight.dim(0) == groups) {
    weight = RepeatInterleave(weight, {.repeats = channels / groups, .axis = 0});
    bias = RepeatInterleave(bias, {.repeats = channels / groups, .axis = 0});
  }
  return Vars{use.builder().Op("group_norm", {x, weight, bias},
                               {{"groups", groups}, {"epsilon", EpsilonOf(use)}})};
}

RuleResult OverLastAxes(const NodeUse& use) {
  Builder builder = use.builder();
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", -1), use.x().rank()));
  Vars given = {use.x(), use.x(1)};
  if (use.x(2)) given.push_back(use.x(2));
  given = use.Matched(given);
  SCULL_RETURN_IF_ERROR(builder.status());
  const Var x = given[0];
  const Shape row(x.shape().begin() + axis, x.shape().end());
  // A scale or bias may also vary along the earlier axes, and is then applied afterwards.
  const bool inside = std::all_of(given.begin() + 1, given.end(),
                                  [&](const Var& v) { return v.rank() <= std::ssize(row); });
  const auto operand = [&](size_t index, double neutral) {
    const Var v =
        inside && index < given.size() ? given[index] : builder.Scalar(neutral, x.dtype());
    return v.shape() == row ? v : BroadcastTo(v, row);
  };
  const bool centered = use.type() == "LayerNormalization";
  Vars results =
      builder.OpOutputs("layer_norm", {x, operand(1, 1), operand(2, 0)},
                        {{"axis", axis}, {"epsilon", EpsilonOf(use)}, {"centered", centered}});
  if (!inside) results[0] = results[0] * BroadcastTo(given[1], x.shape());
  if (!inside && use.x(2)) results[0] = results[0] + BroadcastTo(given[2], x.shape());
  if (!centered || (!use.wants(1) && !use.wants(2))) return Vars{results[0]};
  if (use.Int("stash_type", 1) != 1) return Unsupported("stash_type ", use.Int("stash_type"));
  return Vars{results[0], Cast(results[1], DType::kFloat32),
              Cast(Rsqrt(results[2] + EpsilonOf(use)), DType::kFloat32)};
}

RuleResult LpNormalization(const NodeUse& use) {
  const Var norm = LpNorm(use.x(), use.Int("p", 2), {use.Int("axis", -1)});
  return Vars{use.x() / Where(Equal(norm, 0), 1, norm)};
}

RuleResult MeanVarianceNormalization(const NodeUse& use) {
  const Var x = use.x();
  const Ints axes = use.IntList("axes", {0, 2, 3});
  const Var mean = axes.empty() ? ReduceMean(x) : ReduceMean(x, axes, true);
  const Var deviation = ReduceStd(x, {.axes = axes, .keep_dims = true, .correction = 0});
  return Vars{(x - mean) / (deviation + use.Float("epsilon", 1e-9))};
}

RuleResult LocalResponseNormalization(const NodeUse& use) {
  const Var x = use.x();
  SCULL_RETURN_IF_ERROR(CheckChannels(x));
  const int64_t size = use.Int("size");
  if (size < 1) return InvalidArgument("size is ", size, ", expected 1 or more");
  // The channels become the height of an image, so that pooling can run along them.
  const Dim places = Product({x.shape().begin() + 2, x.shape().end()});
  const Var squares = Reshape(Square(x), {x.dim(0), 1, x.dim(1), places});
  const Var means =
      use.builder().Op("avg_pool", {squares},
                       {{"kernel", Ints{size, 1}}, {"pads", Ints{(size - 1) / 2, 0, size / 2, 0}}});
  const Var base = Reshape(means, x.shape()) * use.Float("alpha", 1e-4) + use.Float("bias", 1);
  return Vars{x * Pow(base, -use.Float("beta", 0.75))};
}

}  // namespace

Rules NormalizationRules() {
  return {
      {"InstanceNormalization", 3, 3, "epsilon", OverGroups},
      {"GroupNormalization", 3, 3, "epsilon num_groups stash_type", OverGroups},
      {"LayerNormalization", 2, 3, "axis epsilon stash_type", OverLastAxes},
      {"RMSNormalization", 2, 2, "axis epsilon stash_type", OverLastAxes},
      {"LpNormalization", 1, 1, "axis p", LpNormalization},
      {"MeanVarianceNormalization", 1, 1, "axes epsilon", MeanVarianceNormalization},
      {"LRN", 1, 1, "alpha beta bias size", LocalResponseNormalization},
  };
}

}  // namespace scull
