#include "scull/operators/nn/number_layers.h"

#include <cmath>
#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/element_wise.h"

namespace scull {
namespace {

// Fails the builder unless `x` is floats of [batch, a fixed size] and `units` is a size.
bool CanEmbed(const Var& x, int64_t units) {
  CheckOption(x.builder(), units > 0, "units", units, "1 or more");
  CheckOption(x.builder(), x.rank() == 2, "the input", x.type(), "[batch, numbers]");
  return HasFixedFeatures(x, -1);
}

// [batch, numbers] as [numbers, batch, 1], so that each number's rows form one matrix.
Var ByNumber(const Var& x) { return Unsqueeze(Transpose(x, {1, 0}), 2); }

// Multiplies each number's encoding, of [numbers, batch, width], by that number's own matrix, and
// puts the results of a row side by side.
Var Projected(const Var& encoding, int64_t units, const Initializer& given) {
  const int64_t numbers = encoding.dim(0).value();
  const int64_t width = encoding.dim(2).value();
  const double bound = 1 / std::sqrt(static_cast<double>(width));
  const Var weight =
      encoding.builder().Parameter("weight", {numbers, width, units},
                                   given ? given : UniformInit({-bound, bound}), encoding.dtype());
  return Reshape(Transpose(Matmul(encoding, weight), {1, 0, 2}),
                 {encoding.dim(1), numbers * units});
}

}  // namespace

Var PiecewiseLinearEmbedding(const std::string& name, const Arg& x,
                             const PiecewiseLinearEmbeddingOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const double range = options.high - options.low;
  CheckOption(builder, options.bins > 0, "bins", options.bins, "1 or more");
  CheckOption(builder, range > 0 && std::isfinite(range), "high", options.high,
              Text("a finite number above low, which is ", options.low));
  if (!CanEmbed(x, options.units)) return builder.Fail(builder.status());

  const Var position = (x - options.low) * (static_cast<double>(options.bins) / range);
  const Var bin_middles = Cast(Iota(builder, {options.bins}, 0), x.dtype()) + 0.5;
  const Var ramps = Clamp(ByNumber(position) - bin_middles, {.min = -0.5, .max = 0.5});
  return Projected(ramps, options.units, options.weight_init);
}

Var PeriodicEmbedding(const std::string& name, const Arg& x,
                      const PeriodicEmbeddingOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  CheckOption(builder, options.frequencies > 0, "frequencies", options.frequencies, "1 or more");
  CheckNonNegative(builder, "scale", options.scale);
  if (!CanEmbed(x, options.units)) return builder.Fail(builder.status());

  const auto declare = [&](const char* parameter, const Initializer& initializer) {
    const Ints dims = {x.dim(1).value(), options.frequencies};
    return Unsqueeze(builder.Parameter(parameter, dims, initializer, x.dtype()), 1);
  };
  const Var frequency = declare("frequency", NormalInit({.stddev = options.scale}));
  const Var phase = declare("phase", UniformInit({-0.5, 0.5}));
  const Var turns = ByNumber(x) * frequency + phase;
  return Projected(Cos(2 * std::numbers::pi * turns), options.units, {});
}

Var FeatureScale(const std::string& name, const Arg& x) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  if (!HasFixedFeatures(x, -1)) return builder.Fail(builder.status());
  return x * builder.Parameter("weight", {x.dim(-1).value()}, ConstantInit(1), x.dtype());
}

void AddNumberLayers(Catalogue& catalogue) {
  catalogue.AddLayer<PiecewiseLinearEmbeddingOptions>(
      "piecewise_linear_embedding", "Learned values for each number, linear within each bin.",
      PiecewiseLinearEmbedding);
  catalogue.AddLayer<PeriodicEmbeddingOptions>(
      "periodic_embedding", "Learned values for each number, from waves of learned frequencies.",
      PeriodicEmbedding);
  catalogue.AddLayer("feature_scale", "A learned factor for each position on the last axis.",
                     FeatureScale);
}

}  // namespace scull
