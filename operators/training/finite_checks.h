// These checks refuse a step whose loss or gradients are not finite, and so keep NaN and infinity
// out of a model's state.
#pragma once

#include "scull/framework/op_def.h"
#include "scull/operators/gradients.h"

namespace scull {

// The bool vector that says which gradients are finite, for the optimizer that has no name.
inline constexpr char kFiniteGradientsName[] = "scull.finite_gradients";

// Returns `guarded`, and refuses a run in which the loss or a gradient is not finite. The error
// names the first parameter at fault. A run's checks all come before its first write, so it is
// enough that one write or fetch needs the result. `optimizer` is the name of the one that the
// gradients are for.
Var CheckedFinite(const Var& guarded, const Var& loss, const ParameterGradients& gradients,
                  const std::string& optimizer = "");
// Each loss that the program checks in that way, as (its optimizer's name, its own name).
std::vector<std::pair<std::string, std::string>> CheckedLosses(const Program& program);

// The op "product_witness" of (product, a, b), where `product` is a matrix product of a and b. It
// gives a scalar that is not finite if an element of the product is not, and often costs less than
// reading the whole product.
OpDef ProductWitnessOp();

// The gradients that AppendBackward has recorded in this builder, or in a program appended to it.
ParameterGradients RecordedGradients(const Builder& builder);

}  // namespace scull
