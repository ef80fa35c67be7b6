#include "scull/operators/training/finite_checks.h"

#include <algorithm>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/training/optimizer_names.h"

namespace scull {
namespace {

std::string LossMessage(const std::string& optimizer) {
  return optimizer.empty() ? "the loss is {0}"
                           : Text("the loss of the optimizer '", optimizer, "' is {0}");
}

Var LargestMagnitude(const Var& x) { return Maximum(ReduceMax(x), -ReduceMin(x)); }

// With a small batch, a layer's weight gradient is larger than the two values that it is the
// product of. Then a bound from those is cheaper than a pass over it, and is known before it is
// computed, so the other updates need not wait for it.
Vars DecomposeProductWitness(const OpContext& op) {
  const Var product = op.x(0), a = op.x(1), b = op.x(2);
  const Dim size = Product(product.shape()), of_a = Product(a.shape()), of_b = Product(b.shape());
  const bool bound_is_cheaper = size.is_constant() && of_a.is_constant() && of_b.is_constant() &&
                                of_a.value() > 0 && of_b.value() > 0 &&
                                of_a.value() + of_b.value() < size.value();
  if (!bound_is_cheaper) return {ReduceSum(product)};
  // No element is a sum of more terms than the smaller operand has elements.
  const auto most_terms = static_cast<double>(std::min(of_a.value(), of_b.value()));
  return {LargestMagnitude(a) * LargestMagnitude(b) * most_terms};
}

absl::StatusOr<Types> InferProductWitness(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  for (const Type& operand : in)
    SCULL_RETURN_IF_ERROR(ExpectType("an operand", operand, {in[0].dtype, operand.shape}));
  return Types{{in[0].dtype}};
}

// A scalar that is not finite if an element of the gradient is not. A sum is such a value.
Var WitnessOf(const Var& gradient) {
  Builder builder = gradient.builder();
  const Vars factors = builder.InputsOf(gradient, "matmul");
  if (factors.size() != 2) return ReduceSum(gradient);
  return builder.Op("product_witness", {gradient, factors[0], factors[1]});
}

}  // namespace

OpDef ProductWitnessOp() {
  return OpDef("product_witness")
      .Inputs(3)
      .Infers(InferProductWitness)
      .Decomposes(DecomposeProductWitness)
      .StopsGradient();
}

Var CheckedFinite(const Var& guarded, const Var& loss, const ParameterGradients& gradients,
                  const std::string& optimizer) {
  Builder builder = guarded.builder();
  const auto in_root = builder.InRootScope();
  const auto in_optimizer = builder.InScope(ScopeOfOptimizer(optimizer));
  const Var value = Reshape(loss, {});
  Var result = Checked(guarded, IsFinite(value), LossMessage(optimizer), {value});
  if (gradients.empty()) return result;

  // The witnesses are joined so that a chip sends them to the host in one copy.
  Vars witnesses;
  for (const ParameterGradient& pair : gradients) {
    const auto in_scope = builder.InScope("finite");
    witnesses.push_back(Cast(WitnessOf(pair.gradient), gradients[0].gradient.dtype()));
  }
  Var are_finite = IsFinite(Stack(witnesses, {.axis = 0}));
  if (optimizer.empty()) are_finite = builder.Name(kFiniteGradientsName, are_finite);
  const Vars is_finite = Split(are_finite, {.axis = 0, .sizes = Ints(gradients.size(), 1)});
  for (size_t i = 0; i < gradients.size(); ++i) {
    result = Checked(result, Reshape(is_finite[i], {}),
                     Text("the gradient of '", gradients[i].parameter.name(),
                          "' is not finite, although the loss is; the usual cause is a square "
                          "root, logarithm, power or division at 0"));
  }
  return result;
}

std::vector<std::pair<std::string, std::string>> CheckedLosses(const Program& program) {
  std::vector<std::pair<std::string, std::string>> losses;
  for (const OpDesc& op : program.ops()) {
    if (op.type == "check" && op.attrs.String("message") == LossMessage(OptimizerOf(op.scope)))
      losses.emplace_back(OptimizerOf(op.scope), op.inputs.back());
  }
  return losses;
}

ParameterGradients RecordedGradients(const Builder& builder) {
  ParameterGradients gradients;
  for (const GradientDesc& pair : Editor(builder).gradients()) {
    const Var whole = builder.Find(pair.gradient);
    const Vars sparse = builder.InputsOf(whole, "sparse_rows");
    gradients.push_back({.parameter = builder.Find(pair.parameter),
                         .gradient = sparse.empty() ? whole : sparse[0],
                         .rows = sparse.empty() ? Var() : sparse[1]});
  }
  return gradients;
}

}  // namespace scull
