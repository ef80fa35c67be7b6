// The catalogue's entries for element-wise arithmetic.
#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

struct ScaleOptions {
  SCULL_OPTIONS((double, factor, 1, "What to multiply by."));
};

// Raw data, such as uint8 pixels, becomes float32 first.
Var Scale(const Var& x, const ScaleOptions& options) {
  return Cast(x, IsFloat(x.dtype()) ? x.dtype() : DType::kFloat32) * options.factor;
}

Var Sum(const Vars& inputs) {
  Var sum = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) sum = sum + inputs[i];
  return sum;
}

}  // namespace

void AddElementWiseLayers(Catalogue& catalogue) {
  catalogue.AddLayer<ScaleOptions>("scale", "x times a number; integers become float32.", Scale);
  catalogue.AddLayer("sum", "The sum of any number of inputs.", Sum);
}

}  // namespace scull
