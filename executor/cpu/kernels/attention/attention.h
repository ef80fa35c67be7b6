// These kernels compute attention and its gradient without ever storing the whole matrix of scores.
//
// Each head packs its keys and values once, and then takes a block of queries at a time: it
// multiplies them by the keys, turns those scores into weights, and multiplies the weights by the
// values. The forward kernel also writes each query's log-sum-exp, with which the gradient computes
// the weights again.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// A matrix for each point of a batch. Its rows are dense.
struct Matrices {
  Strides batch;
  int64_t row_stride;
};

// softmax(scale * query * transposed key + mask) * value. Results and gradients are dense, in the
// order that their strides give; each row's log-sum-exp, and its sum of y * dy, are row-major.
struct AttentionSpec {
  Extent batch;
  int64_t queries, keys, features, value_features;
  float scale;
  bool causal;
  Matrices query, key, value, mask;
  Matrices y;  // Or dy.
  Matrices dquery, dkey, dvalue;
  // Dropout makes this share of the weights 0, and multiplies the others by `kept_scale`. The
  // weights are numbered in row-major order, from the row offset times `scores_per_row`.
  float dropout, kept_scale;
  int64_t scores_per_row;
  Mixed mixed;
  bool has_mask;         // For a chip, which must know before it sees the operands.
  int64_t earlier_keys;  // If it is causal, query i sees the keys up to i plus this.
};

// `mask` may be null, and so may the random key and the row offset if there is no dropout. No size
// may be zero.
size_t AttentionScratchBytes(const AttentionSpec& spec, int workers);
void Attention(const AttentionSpec& spec, Reals query, Reals key, Reals value, const float* mask,
               const int64_t* random_key, const int64_t* row_offset, MutableReals y,
               float* log_sums, const Workspace& work);
SCULL_KERNEL_ENTRY(Attention)

size_t AttentionGradScratchBytes(const AttentionSpec& spec, int workers);
void AttentionGrad(const AttentionSpec& spec, Reals query, Reals key, Reals value,
                   const float* log_sums, const float* row_sums, Reals dy, const float* mask,
                   const int64_t* random_key, const int64_t* row_offset, MutableReals dquery,
                   MutableReals dkey, MutableReals dvalue, const Workspace& work);
SCULL_KERNEL_ENTRY(AttentionGrad)

}  // namespace scull::cpu
