// A run of a language model measures its batches in tokens, and not in rows.
#pragma once

#include <cstdint>

#include "scull/framework/tensor.h"

namespace scull {

struct TokenCounts {
  int64_t read = 0;     // All but padding.
  int64_t trained = 0;  // Those over which the loss is a mean.
};

// The batch has input_ids, and may have attention_mask, position_ids and labels of the same shape.
// A token is trained if it and the one before it are no padding and are in one sequence, and its
// label is not negative.
TokenCounts CountTokens(const TensorMap& batch);

}  // namespace scull
