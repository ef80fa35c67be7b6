// Attention, and the encodings that tell it where in a sequence each vector stands.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct AttentionOptions {
  // Broadcasts to [..., queries, keys]. Bools are true where a query may attend; floats are added
  // to the scores.
  Var mask = {};
  // Query i sees only the keys up to i.
  bool causal = false;
  double dropout = 0;
  // By default 1 / sqrt(features).
  std::optional<double> scale = {};
};
// softmax(scale * query * transposed key) * value, over [..., length, features]. A query whose keys
// are all masked gives zeros.
Var ScaledDotProductAttention(const Arg& query, const Arg& key, const Arg& value,
                              const AttentionOptions& options = {});

struct MultiHeadAttentionOptions {
  SCULL_OPTIONS((int64_t, heads, 0, "A divisor of the query's width. Required."),
                (bool, causal, false, "Query i sees only the keys up to i."),
                (double, dropout, 0, "The probability that an attention weight becomes 0."),
                (bool, bias, true, "Whether the projections add biases."));
};

// All are optional. As in PyTorch, a true in these masks hides a key, which is the opposite of
// AttentionOptions::mask.
struct MultiHeadAttentionInputs {
  Var key = {};    // By default the query.
  Var value = {};  // By default the key.
  // [batch, keys], not 0 where a key is padding.
  Var key_padding_mask = {};
  // [queries, keys], or that after [batch], [batch * heads] or [batch, heads]. Floats are added to
  // the scores; other types hide a key where they are not 0.
  Var attn_mask = {};
};

// Attention over [batch, length, width]. The parameters are "name.in_proj_weight",
// "name.in_proj_bias" and the linear layer "name.out_proj". With a key or value of another width,
// q_proj_weight, k_proj_weight and v_proj_weight replace the first. A query whose keys are all
// masked gives out_proj's bias.
Var MultiHeadAttention(const std::string& name, const Arg& query,
                       const MultiHeadAttentionOptions& options,
                       const MultiHeadAttentionInputs& inputs = {});

struct PositionalEncodingOptions {
  SCULL_OPTIONS((double, base, 10000, "Pair i turns at the rate base^(-2i / width)."));
};
// Adds interleaved sines and cosines of the position to [..., length, width].
Var PositionalEncoding(const Arg& x, const PositionalEncodingOptions& options = {});

struct PositionEmbeddingOptions {
  SCULL_OPTIONS((int64_t, max_length, 0, "The longest sequence. Required."),
                (Initializer, weight_init, {}, "By default standard normal."));
};
// Adds the first rows of "name.weight", which is [max_length, width], to [..., length, width].
Var PositionEmbedding(const std::string& name, const Arg& x,
                      const PositionEmbeddingOptions& options);

}  // namespace scull
