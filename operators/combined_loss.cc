#include "scull/operators/combined_loss.h"

#include "scull/framework/primitives.h"
#include "scull/operators/losses.h"

namespace scull {

Var CombineLosses(const std::vector<LossTerm>& terms) {
  if (terms.empty()) return Var().builder().Fail("there is no loss to combine");
  Var total;
  for (const auto& [loss, weight] : terms) {
    CheckNonNegative(loss.builder(), "a loss's weight", weight);
    if (!IsFloat(loss.dtype()) || Product(loss.shape()) != 1) {
      loss.builder().Fail(Text("the loss is ", loss.type(), ", expected a float scalar"));
    }
    const MeanParts parts = PartsOfMean(loss);
    const Var term = weight == 1 ? Reshape(loss, {})
                     : parts.sum ? WeightedMean(parts.sum * weight, parts.weight)
                                 : Reshape(loss, {}) * weight;
    total = total ? total + Cast(term, total.dtype()) : term;
  }
  return total;
}

}  // namespace scull
