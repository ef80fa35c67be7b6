// These kernels compute activation(gate) * x, and its gradients, each in one pass.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// All operands are dense, in the same order. The activation is swish or GELU's tanh form.
struct GatedSpec {
  int64_t count;
  Activation activation;
  Mixed mixed;
};

// In both, the first output may replace an input.
void Gated(const GatedSpec& spec, Reals gate, Reals x, MutableReals y, const Workspace& work);
SCULL_KERNEL_ENTRY(Gated)

void GatedGrad(const GatedSpec& spec, Reals gate, Reals x, Reals dy, MutableReals dgate,
               MutableReals dx, const Workspace& work);
SCULL_KERNEL_ENTRY(GatedGrad)

}  // namespace scull::cpu
