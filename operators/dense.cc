#include "scull/operators/dense.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/layer_parameters.h"

namespace scull {

Var Linear(const std::string& name, const Arg& x, const LinearOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  CheckOption(builder, options.units > 0, "units", options.units, "1 or more");
  if (!HasFixedFeatures(x, -1)) return builder.Fail(builder.status());

  const int64_t features = x.dim(-1).value();
  const Vars parameters = WeightAndBias(x, {options.units, features}, options.units, options);
  // One product over all leading axes, so that the weight's gradient needs no sum afterwards.
  Shape shape(x.shape().begin(), x.shape().end() - 1);
  Var y = Matmul(Reshape(x, {Product(shape), features}), parameters[0], {.transpose_b = true});
  if (options.bias) y = y + parameters[1];
  shape.emplace_back(options.units);
  return Reshape(y, shape);
}

void AddDenseLayers(Catalogue& catalogue) {
  catalogue.AddLayer<LinearOptions>("linear", "A fully connected layer on the last axis.", Linear);
}

}  // namespace scull
