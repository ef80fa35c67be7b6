// These float32 kernels take each row by itself, and make their few passes over
// it while it is in cache. The first output may replace an input of its size.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// For layer norm, softmax and cross-entropy, which take each row of a dense [rows, width] by
// itself. There is at least one element.
struct RowsSpec {
  int64_t rows, width;
  float epsilon;
  Mixed mixed;  // For layer norm.
};

void LayerNorm(const RowsSpec& spec, Reals x, const float* weight, const float* bias,
               MutableReals y, float* mean, float* variance, const Workspace& work);
SCULL_KERNEL_ENTRY(LayerNorm)

size_t LayerNormGradScratchBytes(const RowsSpec& spec, int workers);
void LayerNormGrad(const RowsSpec& spec, Reals x, const float* weight, const float* mean,
                   const float* variance, Reals dy, MutableReals dx, float* dweight, float* dbias,
                   const Workspace& work);
SCULL_KERNEL_ENTRY(LayerNormGrad)

void Softmax(const RowsSpec& spec, const float* x, float* y, const Workspace& work);
SCULL_KERNEL_ENTRY(Softmax)

// A row whose label is outside it gives zeros.
void CrossEntropy(const RowsSpec& spec, const float* logits, const int64_t* labels, float* losses,
                  const Workspace& work);
SCULL_KERNEL_ENTRY(CrossEntropy)
void CrossEntropyGrad(const RowsSpec& spec, const float* logits, const int64_t* labels,
                      const float* dlosses, float* dlogits, const Workspace& work);
SCULL_KERNEL_ENTRY(CrossEntropyGrad)

}  // namespace scull::cpu
