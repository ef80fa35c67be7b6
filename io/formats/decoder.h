// A decoder is a language model in which each token attends to those before it. These are what
// ImportedModel::BuildDecoder takes and gives. Training and generation build the same decoder, and
// differ in how it attends.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "scull/framework/var.h"

namespace scull {

inline constexpr char kPositionsInput[] = "position_ids";

// What one layer asks for. Any rotary positions have been applied.
struct CausalAttention {
  int64_t layer = 0;
  Var query;  // [batch, length, heads, features]
  // [batch, length, key heads, features]. Adjacent heads of the query share one of these.
  Var key, value;
  double scale = 1;
  // If set, a token sees only this many: itself and the last ones before it.
  std::optional<int64_t> window;
  double dropout = 0;
};

// Gives the result, in the query's shape.
using Attend = std::function<Var(const CausalAttention& attention)>;

// The tensors are int64[batch, length], and all but the ids may be absent.
struct DecoderInputs {
  Var input_ids = {};
  // No token attends to one for which this is 0.
  Var attention_mask = {};
  // By default 0, 1, 2 and so on. Where they start again at 0, another sequence begins, which does
  // not attend to the one before it. That is how short sequences are packed into one row.
  Var position_ids = {};
  // If set, it does all the attending, and the mask is not used.
  Attend attend = {};
};

// The logits are last_hidden_state times the transpose of head_weight.
struct DecoderOutputs {
  Var last_hidden_state;  // [batch, length, width]
  Var head_weight;        // [vocabulary, width]
};

}  // namespace scull
