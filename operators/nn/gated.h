// The middle of a gated feed-forward block, such as SwiGLU.
#pragma once

#include "scull/framework/builder.h"

namespace scull {

// kTanhGelu is GELU's tanh form.
enum class Gate : uint8_t { kSwish, kTanhGelu };

// activation(gate) * x, of two values of one type. Unlike those two ops, it does not keep the
// activation for its gradient.
Var Gated(const Arg& gate, const Arg& x, Gate activation = Gate::kSwish);

}  // namespace scull
