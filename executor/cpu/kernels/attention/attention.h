// Attention and its gradient, a few queries at a time, so that the matrix of scores never exists.
#pragma once

#include <cstddef>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/plan/kernel_specs.h"

namespace scull::cpu {

// `mask` may be null. No size may be zero.
size_t AttentionScratchBytes(const AttentionSpec& spec, int workers);
void Attention(const AttentionSpec& spec, const float* query, const float* key, const float* value,
               const float* mask, float* y, float* log_sums, const Workspace& work);

size_t AttentionGradScratchBytes(const AttentionSpec& spec, int workers);
void AttentionGrad(const AttentionSpec& spec, const float* query, const float* key,
                   const float* value, const float* log_sums, const float* row_sums,
                   const float* dy, const float* mask, float* dquery, float* dkey, float* dvalue,
                   const Workspace& work);

}  // namespace scull::cpu
