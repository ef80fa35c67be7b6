// Defines the op that JoinActivations makes and that the kernel "activation" runs. It exists only
// during a compilation, so no stored program holds it.
#pragma once

#include "scull/executor/cpu/kernels/support/specs.h"
#include "scull/framework/op_def.h"

namespace scull {

// It takes x and gives its activation, or takes x and dy and gives dx. Its attribute "activation"
// is the number of one of kSpelledActivations.
inline constexpr char kActivationOp[] = "scull.activation";
OpDef ActivationOp();

// The activations that programs spell out in several ops.
inline constexpr Activation kSpelledActivations[] = {Activation::kRelu6, Activation::kHardSwish,
                                                     Activation::kSwish, Activation::kTanhGelu};

// Builds those ops. If `dy` is present, it builds their gradient too, and returns that.
Var SpellActivation(Activation activation, const Var& x, const Var& dy = {});

}  // namespace scull
