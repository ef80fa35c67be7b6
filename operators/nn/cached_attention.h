// Attention for generating text. A few new tokens attend to one another, and to the earlier tokens
// of their sequence, whose keys and values have been kept in a cache.
#pragma once

#include <cstdint>

#include "scull/framework/var.h"

namespace scull {

// The earlier tokens of sequence b are the rows starts[b] + [0, past[b]) of both tables. The other
// rows may hold anything, even NaN. A range is cut to the tables and to the capacity.
struct AttentionCache {
  Var keys, values;  // [rows, key heads * features]
  Var starts, past;  // int64[batch]
  // The most earlier tokens of one sequence. A device with no kernel for the op always reads as
  // many.
  int64_t capacity = 0;
};

struct CachedAttentionOptions {
  double scale = 1;
  // Unless it is 0, a token sees only this many: itself and the last ones before it.
  int64_t window = 0;
};

// The query and the result are [batch, length, heads, features]. The key and the value are those of
// the same tokens, as [batch, length, key heads, features], and adjacent heads of the query share a
// key head. Token t sees its sequence's earlier tokens, and the new ones from 0 to t.
//
// It only reads the cache; Builder::AssignRows adds the new tokens to it. It has no gradient.
Var AttentionWithCache(const Arg& query, const Arg& key, const Arg& value,
                       const AttentionCache& cache, const CachedAttentionOptions& options = {});

}  // namespace scull
