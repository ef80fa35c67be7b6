#include "scull/operators/losses/combined_loss.h"

#include "scull/framework/primitives.h"
#include "scull/operators/losses/losses.h"

namespace scull {
namespace {

// A mean stays a mean and a sum a sum, which is how evaluation and accumulation tell them apart.
Var Scaled(const Var& loss, double weight) {
  if (weight == 1) return loss;
  if (const MeanParts parts = PartsOfMean(loss); parts.sum)
    return WeightedMean(parts.sum * weight, parts.weight);
  const Vars summed = loss.builder().InputsOf(loss, "reduce_sum");
  return summed.empty() ? loss * weight : ReduceSum(summed[0] * weight);
}

}  // namespace

Var CombineLosses(const std::vector<LossTerm>& terms, Builder::Caller caller) {
  if (terms.empty()) return Var().builder().Fail("there is no loss to combine");
  const Arg blame(terms[0].loss, caller);
  Var total;
  for (const auto& [loss, weight] : terms) {
    CheckNonNegative(loss.builder(), "a loss's weight", weight);
    if (!IsFloat(loss.dtype()) || Product(loss.shape()) != 1) {
      loss.builder().Fail(Text("the loss is ", loss.type(), ", expected a float scalar"));
    }
    const Var term = Scaled(Reshape(loss, {}), weight);
    total = total ? total + Cast(term, total.dtype()) : term;
  }
  return total;
}

}  // namespace scull
