#include "scull/operators/tensor/random.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "scull/framework/ir/blame.h"
#include "scull/framework/primitives.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {
namespace {

using C = const OpContext&;

// Without `row_offset`, elements are numbered from 0.
Var UniformAt(const Var& key, const Shape& shape, const Var& row_offset) {
  Var index = Reshape(Iota(key.builder(), {Product(shape)}, 0), shape);
  if (row_offset && !shape.empty()) {
    index = index + row_offset * DimValue(key.builder(), Product({shape.begin() + 1, shape.end()}));
  }
  return HashToUniform(key, index);
}

absl::StatusOr<Types> InferDropout(const Types& in, const Attrs& attrs) {
  const double rate = attrs.Float("rate");
  if (!(rate >= 0 && rate <= 1)) return InvalidArgument("rate is ", rate, ", expected 0 to 1");
  SCULL_RETURN_IF_ERROR(ExpectType("the key", in[1], {DType::kInt64}));
  SCULL_RETURN_IF_ERROR(ExpectType("the row offset", in[2], {DType::kInt64}));
  return SameAsFloatInput(in, attrs);
}

Vars DecomposeDropout(C op) {
  const double rate = op.attrs().Float("rate");
  const Var kept = UniformAt(op.x(1), op.x().shape(), op.x(2)) >= rate;
  return {Where(kept, op.x() * (rate < 1 ? 1 / (1 - rate) : 0), 0)};
}

struct DropoutOptions {
  SCULL_OPTIONS((double, rate, 0.5, "The probability that an element becomes 0."));
};

// An input with no weight is left out, so that it may hold anything.
Var Expectation(const Vars& inputs, const std::vector<double>& weights, double total) {
  Vars terms;
  for (size_t i = 0; i < inputs.size(); ++i) {
    CheckOption(inputs[0].builder(), IsFloat(inputs[i].dtype()), "an input", inputs[i].type(),
                "floats");
    if (weights[i] > 0) terms.push_back(inputs[i] * (weights[i] / total));
  }
  return Sum(terms);
}

Var Noise(const Builder& builder, const Shape& shape, const RandomTensorOptions& options) {
  if (options.distribution == "uniform")
    return RandomUniform(builder, shape, options.low, options.high);
  CheckOption(builder, options.distribution == "normal", "distribution", options.distribution,
              "normal or uniform");
  return RandomNormal(builder, shape, options.mean, options.stddev);
}

}  // namespace

Var RandomUniform(Builder builder, const Shape& shape, Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  const Var key = builder.RandomKey("uniform");
  return UniformAt(key, shape,
                   shape.empty() || shape[0].is_constant() ? Var() : builder.RowOffset());
}

Var RandomNormal(Builder builder, const Shape& shape, Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  // The Box-Muller transform.
  const Var radius = Sqrt(-2 * Log(1 - RandomUniform(builder, shape)));
  return radius * Cos(2 * std::numbers::pi * RandomUniform(builder, shape));
}

Var RandomUniform(const Builder& builder, const Shape& shape, double low, double high,
                  Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  const double width = high - low;
  CheckOption(builder, width >= 0 && std::isfinite(width), "high", high,
              Text("a finite number no less than low, which is ", low));
  return RandomUniform(builder, shape) * width + low;
}

Var RandomNormal(const Builder& builder, const Shape& shape, double mean, double stddev,
                 Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  CheckOption(builder, std::isfinite(mean), "mean", mean, "a finite number");
  CheckNonNegative(builder, "stddev", stddev);
  return RandomNormal(builder, shape) * stddev + mean;
}

Var Dropout(const Arg& x, double rate) {
  if (rate == 0) return x;
  Builder builder = x.builder();
  return builder.Op("dropout", {x, builder.RandomKey("dropout"), builder.RowOffset()},
                    {{"rate", rate}});
}

Var RandomChoice(const Vars& inputs, const RandomChoiceOptions& options, Builder::Caller caller) {
  if (inputs.empty()) return Var().builder().Fail("there is nothing to choose from");
  const Arg blame(inputs[0], caller);
  Builder builder = inputs[0].builder();
  const std::vector<double> weights =
      options.weights.empty() ? std::vector<double>(inputs.size(), 1) : options.weights;
  CheckOption(builder, weights.size() == inputs.size(), "the number of weights", weights.size(),
              Text(inputs.size(), ", one for each input"));
  for (const double weight : weights) CheckNonNegative(builder, "a weight", weight);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  CheckOption(builder, total > 0 && std::isfinite(total), "the sum of the weights", total,
              "more than 0");
  for (const Var& x : inputs) {
    CheckOption(builder, x.type() == inputs[0].type(), "an input", x.type(),
                Text(inputs[0].type(), ", like the first"));
  }
  if (!builder.status().ok()) return builder.Fail(builder.status());

  const Var expected = Expectation(inputs, weights, total);
  const Var draw = RandomUniform(builder, {});
  Var chosen = inputs[0];
  double passed = 0;
  for (size_t i = 1; i < inputs.size(); ++i) {
    passed += weights[i - 1];
    chosen = Where(draw >= passed / total, inputs[i], chosen);
  }
  return IfTraining(chosen, expected);
}

Var RandomSelect(const Arg& x, const Arg& y, const RandomSelectOptions& options) {
  Builder builder = x.builder();
  const double share = options.probability;
  CheckOption(builder, share >= 0 && share <= 1, "probability", share, "0 to 1");
  const absl::StatusOr<Shape> shape = BroadcastShapes(x.shape(), y.shape());
  if (!shape.ok()) return builder.Fail(shape.status());
  const Var expected = BroadcastTo(Expectation({x, y}, {share, 1 - share}, 1), *shape);
  return IfTraining(Where(RandomUniform(builder, *shape) < share, x, y), expected);
}

Var RandomTensor(const Arg& like, const RandomTensorOptions& options) {
  Shape shape = ToShape(options.shape);
  if (!shape.empty()) shape.insert(shape.begin(), like.dim(0));
  const Var noise = Noise(like.builder(), shape.empty() ? like.shape() : shape, options);
  return IsFloat(like.dtype()) ? Cast(noise, like.dtype()) : noise;
}

void AddRandomLayers(Catalogue& catalogue) {
  AddOps(catalogue,
         {
             OpDef("dropout")  // Takes (x, key, row offset).
                 .Inputs(3)
                 .RequiredAttr("rate", AttrKind::kFloat)
                 .Infers(InferDropout)
                 .Decomposes(DecomposeDropout)
                 .TestForm([](C op) -> Vars { return {op.x()}; })
                 .Gradient([](const GradContext& g) -> Vars {
                   return {g.builder().Op("dropout", {g.dy(), g.x(1), g.x(2)}, g.attrs())};
                 }),
         });
  catalogue.AddLayer<DropoutOptions>(
      "dropout", "Zeroes elements at random in training, and scales the others.",
      [](const Var& x, const DropoutOptions& options) { return Dropout(x, options.rate); });
  catalogue.AddLayer<RandomChoiceOptions>(
      "random_choice", "One input in each training step; otherwise their weighted mean.",
      [](const Vars& inputs, const RandomChoiceOptions& options) {
        return RandomChoice(inputs, options);
      });
  catalogue.AddLayer<RandomSelectOptions>(
      "random_select", "Each element from one of two inputs in training; otherwise their mix.",
      RandomSelect);
  catalogue.AddLayer<RandomTensorOptions>(
      "random_tensor", "Noise, with a row for each row of its input.", RandomTensor);
}

}  // namespace scull
