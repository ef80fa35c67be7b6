// Batch, group and layer normalisation, and their gradients. Each op takes (x, weight, bias) and
// gives y with the mean and the variance; each gradient op takes (x, weight, mean, variance, dy)
// and gives the gradients of x, weight and bias. They differ in which elements share statistics.
#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/ranks.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

Shape WithOnes(Shape shape, const Ints& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Var SumAlong(const Var& x, const Ints& axes) { return axes.empty() ? x : ReduceSum(x, axes, true); }

// The elements of x that share a mean and a variance. Sums over them take two stages, so that one
// pass over x serves both the statistics' and the parameters' gradients, and x is never reshaped.
struct Population {
  Ints shared_axes;  // Neither statistics nor parameters vary along these.
  Ints pooled_axes;  // Only parameters vary along these.
  int64_t group_channels = 1;
  Dim count;
  // The operands' own shapes, and the same spread out to broadcast against x.
  Shape parameter, spread_parameter;
  Shape statistic, spread_statistic;
  // Set for batch norm, whose variance output is unbiased, and which falls back on its running
  // statistics if the count is below 2.
  bool across_rows = false;
  bool centered = true;

  bool across_ranks = false;
  mutable Var count_on_all_ranks;

  Var Count(const Var& like) const {
    if (!across_ranks) return DimValue(like.builder(), count, like.dtype());
    if (!count_on_all_ranks)
      count_on_all_ranks = AllReduce(DimValue(like.builder(), count, DType::kFloat64));
    return Cast(count_on_all_ranks, like.dtype());
  }

  // The population's mean, from sums along the shared axes.
  Var Pool(const Var& sums) const {
    Var total = across_ranks ? AllReduce(sums) : SumAlong(sums, pooled_axes);
    if (group_channels > 1) {
      const Shape groups = {statistic[0], statistic[1] / group_channels, group_channels};
      total = Reshape(BroadcastTo(SumAlong(Reshape(total, groups), {2}), groups), statistic);
    }
    const Var size = Count(sums);
    return Where(size > (across_rows ? 1 : 0), total / size, 0);
  }

  // The ratio of the variance that the op outputs to the one that it normalises by. Batch norm
  // outputs the unbiased variance.
  Var Correction(const Var& like) const {
    const Var size = Count(like);
    return across_rows ? Where(size > 1, size / (size - 1), 1) : FullLike(size, 1);
  }
};

using PopulationRule = absl::StatusOr<Population> (*)(const Shape& x, const Attrs& attrs);

absl::StatusOr<Population> PerChannel(const Shape& x) {
  if (x.size() < 2) return InvalidArgument("the input is ", x, ", expected [batch, channels, ...]");
  Population population{.shared_axes = AxisRange(2, std::ssize(x)), .parameter = {x[1]}};
  population.count = Product({x.begin() + 2, x.end()});
  population.statistic = population.spread_statistic = WithOnes(x, population.shared_axes);
  population.spread_parameter = WithOnes(population.statistic, {0});
  return population;
}

absl::StatusOr<Population> OfBatch(const Shape& x, const Attrs&) {
  SCULL_ASSIGN_OR_RETURN(Population population, PerChannel(x));
  population.shared_axes.push_back(0);
  population.count = population.count * x[0];
  population.statistic = population.parameter;
  population.spread_statistic = population.spread_parameter;
  population.across_rows = true;
  return population;
}

absl::StatusOr<Population> OfAllRanks(const Shape& x, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(Population population, OfBatch(x, attrs));
  population.across_ranks = true;
  return population;
}

// The statistics are [batch, channels, 1...]: each channel holds its group's.
absl::StatusOr<Population> OfGroup(const Shape& x, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(Population population, PerChannel(x));
  const int64_t groups = attrs.Int("groups");
  if (groups < 1 || !x[1].is_constant() || x[1].value() % groups != 0) {
    return InvalidArgument("groups is ", groups, ", expected a divisor of ", x[1], " channels");
  }
  population.group_channels = x[1].value() / groups;
  population.count = population.count * population.group_channels;
  return population;
}

// The statistics have x's shape, with 1 from "axis" on.
absl::StatusOr<Population> OfLayer(const Shape& x, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), x.size()));
  Population population{.pooled_axes = AxisRange(axis, std::ssize(x)),
                        .centered = attrs.Flag("centered")};
  population.parameter = population.spread_parameter = {x.begin() + axis, x.end()};
  population.statistic = population.spread_statistic = WithOnes(x, population.pooled_axes);
  population.count = Product(population.parameter);
  return population;
}

absl::StatusOr<Population> Resolve(PopulationRule rule, const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  if (const double epsilon = attrs.Float("epsilon"); !(epsilon >= 0 && std::isfinite(epsilon))) {
    return InvalidArgument("epsilon is ", epsilon, ", expected a finite number, 0 or more");
  }
  return rule(in[0].shape, attrs);
}

absl::StatusOr<Types> InferNorm(PopulationRule rule, const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Population population, Resolve(rule, in, attrs));
  constexpr const char* kNames[] = {"weight", "bias", "running_mean", "running_var"};
  for (size_t i = 1; i < in.size(); ++i) {
    SCULL_RETURN_IF_ERROR(ExpectType(kNames[i - 1], in[i], {in[0].dtype, population.parameter}));
  }
  const Type statistic{in[0].dtype, population.statistic};
  return Types{in[0], statistic, statistic};
}

absl::StatusOr<Types> InferNormGrad(PopulationRule rule, const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Population population, Resolve(rule, in, attrs));
  const Type parameter{in[0].dtype, population.parameter};
  const Type statistic{in[0].dtype, population.statistic};
  SCULL_RETURN_IF_ERROR(ExpectType("weight", in[1], parameter));
  SCULL_RETURN_IF_ERROR(ExpectType("the mean", in[2], statistic));
  SCULL_RETURN_IF_ERROR(ExpectType("the variance", in[3], statistic));
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", in[4], in[0]));
  return Types{in[0], parameter, parameter};
}

Var InverseDeviation(C op, const Var& variance) {
  return 1 / Sqrt(variance + op.attrs().Float("epsilon"));
}

Var Normalized(C op, const Population& population, const Var& mean, const Var& variance) {
  const Var scale = InverseDeviation(op, variance) * Reshape(op.x(1), population.spread_parameter);
  return (op.x() - mean) * scale + Reshape(op.x(2), population.spread_parameter);
}

// The variance comes from centred values, which keeps it accurate when the mean is large.
Vars DecomposeNorm(C op, const Population& population) {
  const Var x = op.x();
  const auto mean_of = [&](const Var& values, const Var& running) {
    const Var mean = population.Pool(SumAlong(values, population.shared_axes));
    if (!running) return mean;
    return Where(population.Count(x) > 1, mean, Reshape(running, mean.shape()));
  };
  const Var mean = population.centered ? mean_of(x, op.x(3))
                                       : BroadcastTo(op.builder().Scalar(0, x.dtype()),
                                                     population.spread_statistic);
  const Var variance = mean_of(Square(x - mean), op.x(4));
  return {Normalized(op, population, mean, variance), Reshape(mean, population.statistic),
          Reshape(variance, population.statistic) * population.Correction(x)};
}

Vars WithRunningStatistics(C op) {
  const Population population = *OfBatch(op.x().shape(), op.attrs());
  const Var mean = Reshape(op.x(3), population.spread_statistic);
  const Var variance = Reshape(op.x(4), population.spread_statistic);
  return {Normalized(op, population, mean, variance), op.x(3), op.x(4)};
}

// The gradient op's variance operand is the one that the forward op normalised by.
Vars DecomposeNormGrad(C op, const Population& population) {
  const Var dy = op.x(4), weight = Reshape(op.x(1), population.spread_parameter);
  const Var centered = op.x() - Reshape(op.x(2), population.spread_statistic);
  const Var inverse = InverseDeviation(op, Reshape(op.x(3), population.spread_statistic));
  const Var for_bias = SumAlong(dy, population.shared_axes);
  const Var for_weight = SumAlong(dy * centered, population.shared_axes) * inverse;
  const auto total = [&](const Var& sums) {
    return Reshape(SumTo(sums, population.spread_parameter), population.parameter);
  };
  const Var dweight = total(for_weight), dbias = total(for_bias);
  const Var slope = population.Pool(for_weight * weight) * Square(inverse);
  const Var offset = population.centered ? population.Pool(for_bias * weight) * inverse : Var();
  const Var direct = dy * (inverse * weight);
  const Var dx = direct - centered * slope;
  return {offset ? dx - offset : dx, dweight, dbias};
}

Vars NormGradient(G g, const std::string& grad_type, const Population& population) {
  const Var correction = population.Correction(g.x());
  Vars gradients = g.builder().OpOutputs(
      grad_type, {g.x(), g.x(1), g.y(1), g.y(2) / correction, g.dy()}, g.attrs());
  const auto spread = [&](const Var& value) { return Reshape(value, population.spread_statistic); };
  Var& dx = gradients[0];
  if (g.has_dy(1) && population.centered) dx = dx + population.Pool(spread(g.dy(1)));
  if (g.has_dy(2)) {
    const Var slope = population.Pool(spread(g.dy(2))) * (2 * correction);
    dx = dx + (g.x() - spread(g.y(1))) * slope;
  }
  return gradients;
}

OpDef NormFamily(const std::string& type) {
  return OpDef(type).Outputs(3).OptionalAttr("epsilon", 1e-5);
}

OpDef Norm(const std::string& type, PopulationRule rule) {
  return NormFamily(type)
      .Inputs(3)
      .Infers(std::bind_front(InferNorm, rule))
      .Decomposes([rule](C op) { return DecomposeNorm(op, *rule(op.x().shape(), op.attrs())); })
      .Gradient([rule, type](G g) {
        return NormGradient(g, type + "_grad", *rule(g.x().shape(), g.attrs()));
      });
}

OpDef NormGrad(const std::string& type, PopulationRule rule) {
  return NormFamily(type)
      .Inputs(5)
      .Infers(std::bind_front(InferNormGrad, rule))
      .Decomposes(
          [rule](C op) { return DecomposeNormGrad(op, *rule(op.x().shape(), op.attrs())); });
}

OpDef WithGroups(OpDef def) { return def.RequiredAttr("groups", AttrKind::kInt); }
// If "centered" is false the mean counts as 0, which makes the op an RMS norm.
OpDef WithAxis(OpDef def) { return def.OptionalAttr("axis", -1).OptionalAttr("centered", true); }

}  // namespace

std::vector<OpDef> NormalizationOps() {
  return {
      // Also takes the running mean and variance, and gives those back whenever it uses them.
      Norm("batch_norm", OfBatch).Inputs(5).TestForm(WithRunningStatistics),
      NormGrad("batch_norm_grad", OfBatch),
      Norm("sync_batch_norm", OfAllRanks).Inputs(5).TestForm(WithRunningStatistics),
      NormGrad("sync_batch_norm_grad", OfAllRanks),
      WithGroups(Norm("group_norm", OfGroup)),
      WithGroups(NormGrad("group_norm_grad", OfGroup)),
      WithAxis(Norm("layer_norm", OfLayer)),
      WithAxis(NormGrad("layer_norm_grad", OfLayer)),
  };
}

}  // namespace scull
