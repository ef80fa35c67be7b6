// Float32 kernels that take each row, or each element, by itself. The first output may replace an
// input of its size.
#pragma once

#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

void LayerNorm(const RowsSpec& spec, const float* x, const float* weight, const float* bias,
               float* y, float* mean, float* variance, const Workspace& work);

size_t LayerNormGradScratchBytes(const RowsSpec& spec, int workers);
void LayerNormGrad(const RowsSpec& spec, const float* x, const float* weight, const float* mean,
                   const float* variance, const float* dy, float* dx, float* dweight, float* dbias,
                   const Workspace& work);

void Softmax(const RowsSpec& spec, const float* x, float* y, const Workspace& work);

// A row whose label is outside it gives zeros.
void CrossEntropy(const RowsSpec& spec, const float* logits, const int64_t* labels, float* losses,
                  const Workspace& work);
void CrossEntropyGrad(const RowsSpec& spec, const float* logits, const int64_t* labels,
                      const float* dlosses, float* dlogits, const Workspace& work);

// With `dy`, the gradient instead.
void Gelu(const GeluSpec& spec, const float* x, const float* dy, float* result,
          const Workspace& work);

namespace dense {

// Replaces `count` scores by the softmax of scale * score + mask, and the rest of their last strip
// by zeros. `mask` may be null. If every score is masked with -inf, the weights are zeros.
//
// Returns the row's log-sum-exp, or 0 if every score is masked. `shift` may be null, or that result
// from an earlier call, which saves work.
float ScoresToWeights(float* scores, int64_t count, float scale, const float* mask,
                      const float* shift);

// gradients = weights * (gradients - sum) * scale.
void ToScoreGradients(const float* weights, int64_t count, float sum, float scale,
                      float* gradients);

}  // namespace dense
}  // namespace scull::cpu
