#include "scull/operators/nn/rotary.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/layer_parameters.h"

namespace scull {
namespace {

absl::StatusOr<Types> InferRotate(const Types& in, const Attrs& attrs) {
  Type half = in[0];
  const Shape& angles = in[1].shape;
  if (half.shape.empty() || angles.empty() || half.shape.back() != angles.back() * 2)
    return InvalidArgument("x is ", in[0], " and the cosines ", in[1],
                           ", expected one for each pair");
  half.shape.back() = angles.back();
  const absl::StatusOr<Shape> both = BroadcastShapes(angles, half.shape);
  if (in[1].dtype != half.dtype || !both.ok() || *both != half.shape)
    return InvalidArgument("the cosines are ", in[1], ", expected them to broadcast to ", half);
  SCULL_RETURN_IF_ERROR(ExpectType("the sines", in[2], in[1]));
  return SameAsFloatInput(in, attrs);
}

// Both halves are one formula, so that they are computed in one pass.
Vars DecomposeRotate(const OpContext& op) {
  Shape by_halves = op.x().shape();
  by_halves.back() = 2;
  by_halves.push_back(op.x(1).dim(-1));
  const Var halves = Reshape(op.x(), by_halves), swapped = Slice(halves, -2, 1, 2, -1);
  const Var signs = Cast(Iota(op.builder(), {2, 1}, 0) * 2 - 1, op.x().dtype());
  const Var turned = halves * Unsqueeze(op.x(1), -2) + swapped * (Unsqueeze(op.x(2), -2) * signs);
  return {Reshape(turned, op.x().shape())};
}

Vars RotateGradient(const GradContext& g) {
  const Dim pairs = g.x(1).dim(-1);
  const auto first = [&](const Var& x) { return Slice(x, -1, 0, pairs); };
  const auto second = [&](const Var& x) { return Slice(x, -1, pairs, pairs); };
  const Var x = g.x(), dy = g.dy();
  return {g.builder().Op("rotate", {dy, g.x(1), -g.x(2)}),
          g.needs(1) ? first(dy) * first(x) + second(dy) * second(x) : Var(),
          g.needs(2) ? second(dy) * first(x) - first(dy) * second(x) : Var()};
}

}  // namespace

// The angles are rounded as those of transformers are, which are the ones that models have learned.
RotaryAngles AnglesAt(const Arg& positions, const std::vector<double>& frequencies, double gain,
                      DType dtype) {
  const Tensor rates = *Tensor::FromValues({std::ssize(frequencies)}, frequencies);
  const Var angles =
      Unsqueeze(Cast(positions, dtype), -1) * Cast(positions.builder().Constant(rates), dtype);
  return {Cos(angles) * gain, Sin(angles) * gain};
}

std::vector<double> RotaryFrequencies(int64_t pairs, double base) {
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < pairs; ++pair)
    frequencies.push_back(std::pow(base, -static_cast<double>(pair) / static_cast<double>(pairs)));
  return frequencies;
}

Var Rotated(const Arg& x, const RotaryAngles& angles) {
  return x.builder().Op("rotate", {x, angles.cosines, angles.sines});
}

Var Rotary(const Arg& x, const RotaryOptions& options) {
  Builder builder = x.builder();
  CheckOption(builder, options.base > 0 && std::isfinite(options.base), "base", options.base,
              "a finite number above 0");
  CheckOption(builder, x.rank() >= 2, "the input", x.type(), "[..., length, width]");
  if (!HasFixedFeatures(x, -1)) return builder.Fail(builder.status());
  const int64_t width = x.dim(-1).value(), heads = options.heads;
  if (!CheckOption(builder, heads > 0 && heads <= width && width % (2 * heads) == 0, "heads", heads,
                   Text("a number that cuts the width ", width, " into parts of an even size"))) {
    return builder.Fail(builder.status());
  }
  Shape by_head = x.shape();
  by_head.back() = heads;
  by_head.emplace_back(width / heads);
  const RotaryAngles angles =
      AnglesAt(Iota(builder, {x.dim(-2), 1}, 0), RotaryFrequencies(width / heads / 2, options.base),
               1, x.dtype());
  return Reshape(Rotated(Reshape(x, by_head), angles), x.shape());
}

void AddRotary(Catalogue& catalogue) {
  AddOps(catalogue, {OpDef("rotate")
                         .Inputs(3)
                         .Infers(InferRotate)
                         .Decomposes(DecomposeRotate)
                         .Gradient(RotateGradient)});
  catalogue.AddLayer<RotaryOptions>(
      "rotary", "Turns pairs of features by the position, for a query or a key.", Rotary);
}

}  // namespace scull
