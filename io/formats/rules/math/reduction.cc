// These rules import the ops that combine the elements along axes.
#include <cmath>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/layer_inputs.h"
#include "scull/operators/tensor/reductions.h"
#include "scull/operators/tensor/shape.h"

namespace scull {
namespace {

using Reduction = Var (*)(const Arg& x, const Ints& axes, bool keep_dims);
using Binary = Var (*)(const Operand&, const Operand&);

Var FilledWith(const Var& like, const Shape& shape, double value) {
  return BroadcastTo(like.builder().Scalar(value, like.dtype()), shape);
}

// The combination of all positions along `axis`, and that of each prefix. It is a loop, for
// operations that no kernel reduces by.
ScanValues RunningTotal(const Var& x, int axis, Binary combine, double neutral) {
  const Var first = Squeeze(FilledWith(x, Resized(x, axis, 1), neutral), axis);
  return Scan({first}, {MovedAxis(x, axis, 0)}, [&](const Vars& so_far, const Vars& next) {
    const Var combined = combine(so_far[0], next[0]);
    return ScanValues{{combined}, {combined}};
  });
}

// Multiplies the halves of the axis until one element is left. Unlike a sum of logarithms, that is
// exact for integers and gives a 0 its gradient.
Var ProductAlong(Var x, int axis) {
  if (x.dim(axis) == 0) return FilledWith(x, Resized(x, axis, 1), 1);
  if (!x.dim(axis).is_constant())
    return Unsqueeze(RunningTotal(x, axis, operator*, 1).carried[0], axis);
  Var left_over;
  for (int64_t length = x.dim(axis).value(); length > 1; length /= 2) {
    if (length % 2 == 1) {
      const Var last = Slice(x, axis, length - 1, 1);
      left_over = left_over ? left_over * last : last;
    }
    const Var front = Slice(x, axis, 0, length / 2);
    x = front * Slice(x, axis, length / 2, length / 2);
  }
  return left_over ? x * left_over : x;
}

// `kept` has size 1 on `axes`. They are removed unless `keep_dims`.
Var Finished(const Var& kept, const Ints& axes, bool keep_dims) {
  Shape shape;
  for (int i = 0; i < kept.rank(); ++i) {
    if (keep_dims || std::ranges::count(axes, i) == 0) shape.push_back(kept.dim(i));
  }
  return Reshape(kept, shape);
}

Var Prod(const Arg& x, const Ints& axes, bool keep_dims) {
  Var y = x;
  for (const int64_t axis : axes) y = ProductAlong(y, static_cast<int>(axis));
  return Finished(y, axes, keep_dims);
}

Var L1(const Arg& x, const Ints& axes, bool keep_dims) {
  return ReduceSum(Abs(x), axes, keep_dims);
}

Var SumSquare(const Arg& x, const Ints& axes, bool keep_dims) {
  return ReduceSum(Square(x), axes, keep_dims);
}

// `function` of x, except that 0 gives `at_zero` and no gradient, where the slope is infinite.
Var AvoidingZero(Var (*function)(const Arg&), const Var& x, double at_zero) {
  const Var zero = Equal(x, 0);
  return Where(zero, at_zero, function(Where(zero, 1, x)));
}

Var L2(const Arg& x, const Ints& axes, bool keep_dims) {
  return ThroughFloats(
      x, [&](const Var& real) { return AvoidingZero(Sqrt, SumSquare(real, axes, keep_dims), 0); });
}

Var LogSum(const Arg& x, const Ints& axes, bool keep_dims) {
  return ThroughFloats(x, [&](const Var& real) { return Log(ReduceSum(real, axes, keep_dims)); });
}

Var FiniteShift(const Var& largest) { return StopGradient(Where(IsFinite(largest), largest, 0)); }

Var LogSumExp(const Arg& x, const Ints& axes, bool keep_dims) {
  return ThroughFloats(x, [&](const Var& real) {
    const Var shift = FiniteShift(ReduceMax(real, axes, true));
    const Var sum = ReduceSum(Exp(real - shift), axes, true);
    return Finished(AvoidingZero(Log, sum, -INFINITY) + shift, axes, keep_dims);
  });
}

Var LogAddExp(const Operand& a, const Operand& b) {
  return LogSumExp(Stack({a, b}, {.axis = 0}), {0}, false);
}

template <Reduction kReduce>
RuleResult Reduce(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(Ints axes, use.IntsFrom(1, "axes"));
  for (int64_t& axis : axes) {
    SCULL_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, use.x().rank()));
  }
  if (axes.empty() && !use.Flag("noop_with_empty_axes")) axes = AxisRange(0, use.x().rank());
  return Vars{kReduce(use.x(), axes, use.Flag("keepdims", true))};
}

template <Reduction kReduce>
Rule ReduceRule(const char* type) {
  return {type, 1, 2, "axes keepdims noop_with_empty_axes", Reduce<kReduce>};
}

template <Var (*kFirst)(const Arg&, const ArgExtremeOptions&)>
RuleResult PositionOfExtreme(const NodeUse& use) {
  const ArgExtremeOptions options{use.Int("axis"), use.Flag("keepdims", true)};
  const Dim length = use.x().dim(options.axis);
  if (length == 0) return InvalidArgument("axis ", options.axis, " is empty");
  if (!use.Flag("select_last_index")) return Vars{kFirst(use.x(), options)};
  const Var from_end = kFirst(Reverse(use.x(), {{options.axis}}), options);
  return Vars{DimValue(use.builder(), length - 1) - from_end};
}

Var RunningSum(const Var& x, int axis) { return CumSum(x, axis); }
Var RunningProduct(const Var& x, int axis) {
  return MovedAxis(RunningTotal(x, axis, operator*, 1).outputs[0], 0, axis);
}

template <Var (*kRunning)(const Var&, int), int kNeutral>
RuleResult Cumulative(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const int64_t given, KnownInt(use, 1));
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, use.x().rank()));
  const auto ordered = [&](const Var& x) { return use.Flag("reverse") ? Reverse(x, {{axis}}) : x; };
  Var x = ordered(use.x());
  if (use.Flag("exclusive"))
    x = Slice(Concat({FilledWith(x, Resized(x, axis, 1), kNeutral), x}, {axis}), axis, 0,
              x.dim(axis));
  return Vars{ordered(kRunning(x, axis))};
}

RuleResult LogCumSumExp(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis"), use.x().rank()));
  return Vars{MovedAxis(RunningTotal(use.x(), axis, LogAddExp, -INFINITY).outputs[0], 0, axis)};
}

}  // namespace

Rules ReductionRules() {
  return {
      ReduceRule<ReduceSum>("ReduceSum"),
      ReduceRule<ReduceMean>("ReduceMean"),
      ReduceRule<ReduceMax>("ReduceMax"),
      ReduceRule<ReduceMin>("ReduceMin"),
      ReduceRule<Prod>("ReduceProd"),
      ReduceRule<L1>("ReduceL1"),
      ReduceRule<L2>("ReduceL2"),
      ReduceRule<SumSquare>("ReduceSumSquare"),
      ReduceRule<LogSum>("ReduceLogSum"),
      ReduceRule<LogSumExp>("ReduceLogSumExp"),
      {"ArgMax", 1, 1, "axis keepdims select_last_index", PositionOfExtreme<ArgMax>},
      {"ArgMin", 1, 1, "axis keepdims select_last_index", PositionOfExtreme<ArgMin>},
      {"CumSum", 2, 2, "exclusive reverse", Cumulative<RunningSum, 0>},
      {"CumProd", 2, 2, "exclusive reverse", Cumulative<RunningProduct, 1>},
      {"LogCumSumExp", 1, 1, "axis", LogCumSumExp},
  };
}

}  // namespace scull
