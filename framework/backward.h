// Reverse-mode differentiation. These functions walk a program from a loss back to its inputs, and
// append the ops that each op's gradient rule asks for. A gradient is then an ordinary Var of the
// same program.
#pragma once

#include <vector>

#include "scull/framework/var.h"

namespace scull {

// The gradient of `loss`, a float with one element, for each of `inputs`; absent where the loss
// does not depend on one. Appends only the ops that those gradients need.
//
// The results are forward values like any others: a loss, a metric or a prediction may use them,
// and they may be differentiated again. After CloneForTest they are the derivatives of the test
// form, which has no dropout. An op with no gradient rule is differentiated through its
// decomposition, and one with neither is an error.
Vars Gradients(const Arg& loss, const Vars& inputs);

// As Gradients, for a loss whose gradient for each of `outputs` is its seed, or zero if that is
// absent.
Vars Pullback(Builder builder, const Vars& outputs, const Vars& seeds, const Vars& inputs,
              std::source_location caller = std::source_location::current());

struct ParameterGradient {
  Var parameter;
  Var gradient;
  // If present, `gradient` holds only these int64 rows of the parameter. None is listed twice, and
  // a place that is not used has row -1 and a gradient of 0.
  Var rows;
};

// Differentiates for `parameters`, by default every trainable one, and records the loss and the
// pairs in the program. These gradients exist only in training. A parameter that the loss does not
// reach gets no pair, and a warning unless another loss reaches it; reaching none is an error.
std::vector<ParameterGradient> AppendBackward(const Arg& loss, const Vars& parameters = {});

}  // namespace scull
