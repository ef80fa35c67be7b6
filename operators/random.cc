#include "scull/operators/random.h"

#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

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

}  // namespace

Var RandomUniform(Builder builder, const Shape& shape) {
  const Var key = builder.RandomKey("uniform");
  return UniformAt(key, shape,
                   shape.empty() || shape[0].is_constant() ? Var() : builder.RowOffset());
}

Var RandomNormal(Builder builder, const Shape& shape) {
  // The Box-Muller transform.
  const Var radius = Sqrt(-2 * Log(1 - RandomUniform(builder, shape)));
  return radius * Cos(2 * std::numbers::pi * RandomUniform(builder, shape));
}

Var Dropout(const Arg& x, double rate) {
  if (rate == 0) return x;
  Builder builder = x.builder();
  return builder.Op("dropout", {x, builder.RandomKey("dropout"), builder.RowOffset()},
                    {{"rate", rate}});
}

void AddRandomLayers(Catalogue& catalogue) {
  AddOps(catalogue,
         {
             OpDef("dropout")  // Of (x, key, row offset).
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
}

}  // namespace scull
