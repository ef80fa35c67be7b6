// These vector loops work on one row of attention's scores, which lies in scratch. A row starts on
// a cache line, and has room up to the end of its last strip.
#pragma once

#include <cstdint>

namespace scull::cpu::dense {

// Replaces `count` scores by the softmax of scale * score + mask, and the rest of their last strip
// by zeros. `mask` may be null. If every score is masked with -inf, the weights are zeros.
//
// Returns the row's log-sum-exp, or 0 if every score is masked. `shift` may be null, or that result
// from an earlier call, which saves work.
float ScoresToWeights(float* scores, int64_t count, float scale, const float* mask,
                      const float* shift);

// Writes what the op `dropout` would make of the weights, if the first had the number
// `first_index`. `to` may be the weights themselves.
void DropWeights(const float* weights, int64_t count, float rate, float kept_scale, int64_t key,
                 int64_t first_index, float* to);

// Turns the gradients of the dropped weights into those of the scores:
// gradients = (dropped * gradients - weights * sum) * scale. Without dropout, `dropped` is
// `weights`.
void ToScoreGradients(const float* weights, const float* dropped, int64_t count, float sum,
                      float scale, float* gradients);

}  // namespace scull::cpu::dense
