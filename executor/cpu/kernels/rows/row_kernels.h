// These float32 kernels take each row, or each element, by itself, and make their few passes over
// it while it is in cache. The first output may replace an input of its size.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// For layer norm, softmax and cross-entropy, which take each row of a dense [rows, width] by
// itself. There is at least one element.
struct RowsSpec {
  int64_t rows, width;
  float epsilon;
};

struct GeluSpec {
  int64_t count;
  bool tanh_form;
};

void LayerNorm(const RowsSpec& spec, const float* x, const float* weight, const float* bias,
               float* y, float* mean, float* variance, const Workspace& work);
SCULL_KERNEL_ENTRY(LayerNorm)

size_t LayerNormGradScratchBytes(const RowsSpec& spec, int workers);
void LayerNormGrad(const RowsSpec& spec, const float* x, const float* weight, const float* mean,
                   const float* variance, const float* dy, float* dx, float* dweight, float* dbias,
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

// If `dy` is not null, it writes the gradient instead.
void Gelu(const GeluSpec& spec, const float* x, const float* dy, float* result,
          const Workspace& work);
SCULL_KERNEL_ENTRY(Gelu)

namespace dense {

// Replaces `count` scores by the softmax of scale * score + mask, and the rest of their last strip
// by zeros. `mask` may be null. If every score is masked with -inf, the weights are zeros.
//
// Returns the row's log-sum-exp, or 0 if every score is masked. `shift` may be null, or that result
// from an earlier call, which saves work.
float ScoresToWeights(float* scores, int64_t count, float scale, const float* mask,
                      const float* shift);

// Turns the gradients of the weights into those of the scores:
// gradients = weights * (gradients - sum) * scale.
void ToScoreGradients(const float* weights, int64_t count, float sum, float scale,
                      float* gradients);

}  // namespace dense
}  // namespace scull::cpu
