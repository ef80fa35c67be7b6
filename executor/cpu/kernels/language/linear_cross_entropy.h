// LinearCrossEntropy is a language model's last layer and its loss in one kernel.
//
// It gathers a chunk of the rows that have a label, and goes through the classes a block at a time,
// so that only that many logits ever exist. Each row keeps its sum of powers relative to its
// largest logit so far. The gradient for its features is the mean of the classes' weights under the
// softmax, less the label's weights, so that mean is added up in the same way.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// The features are a dense [rows, width], and the weights a dense [classes, width].
struct LinearCrossEntropySpec {
  int64_t rows, classes, width;
  Mixed mixed;
};

// A row whose label is out of range gives zeros. `gradients` may be null.
size_t LinearCrossEntropyScratchBytes(const LinearCrossEntropySpec& spec, int workers);
void LinearCrossEntropy(const LinearCrossEntropySpec& spec, Reals features, Reals weights,
                        const int64_t* labels, float* losses, float* gradients,
                        const Workspace& work);
SCULL_KERNEL_ENTRY(LinearCrossEntropy)

}  // namespace scull::cpu
