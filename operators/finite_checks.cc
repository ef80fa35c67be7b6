#include "scull/operators/finite_checks.h"

#include "scull/framework/draft.h"
#include "scull/framework/primitives.h"
#include "scull/operators/concatenation.h"

namespace scull {

Var CheckedFinite(const Var& guarded, const Var& loss, const ParameterGradients& gradients) {
  Builder builder = guarded.builder();
  const auto in_root = builder.InRootScope();
  const Var value = Reshape(loss, {});
  Var result = Checked(guarded, IsFinite(value), "the loss is {0}", {value});
  if (gradients.empty()) return result;

  // A sum is finite only if all its terms are, and it reads each gradient once. The sums are joined
  // so that a chip sends them to the host in one copy.
  Vars sums;
  for (const ParameterGradient& pair : gradients) {
    const auto in_scope = builder.InScope("finite");
    sums.push_back(Cast(ReduceSum(pair.gradient), gradients[0].gradient.dtype()));
  }
  const Var are_finite = builder.Name(kFiniteGradientsName, IsFinite(Stack(sums, {.axis = 0})));
  const Vars is_finite = Split(are_finite, {.axis = 0, .sizes = Ints(gradients.size(), 1)});
  for (size_t i = 0; i < gradients.size(); ++i) {
    result = Checked(result, Reshape(is_finite[i], {}),
                     Text("the gradient of '", gradients[i].parameter.name(),
                          "' is not finite, although the loss is; the usual cause is a square "
                          "root, logarithm, power or division at 0"));
  }
  return result;
}

ParameterGradients RecordedGradients(const Builder& builder) {
  ParameterGradients gradients;
  for (const GradientDesc& pair : Draft::Of(builder).gradients) {
    const Var whole = builder.Find(pair.gradient);
    const Vars sparse = builder.InputsOf(whole, "sparse_rows");
    gradients.push_back({.parameter = builder.Find(pair.parameter),
                         .gradient = sparse.empty() ? whole : sparse[0],
                         .rows = sparse.empty() ? Var() : sparse[1]});
  }
  return gradients;
}

}  // namespace scull
