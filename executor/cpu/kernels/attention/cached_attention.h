// CachedAttention attends to the keys and values that a generator has kept, and to the new ones.
//
// A few queries read the cache where it lies, which is limited by memory. Many queries, as a prompt
// has, repay a copy of their sequence's keys and values, and go to the tiles of Attention.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// The query and the result are a dense [batch, length, heads, features]. The new keys and values
// have `key_heads` in place of `heads`, and each cache is [cache_rows, key_heads * features].
struct CachedAttentionSpec {
  int64_t batch, length, heads, key_heads, features, cache_rows;
  int64_t capacity;  // A bound on each sequence's past.
  int64_t window;    // 0 for none.
  float scale;
  Mixed mixed;
};

// Sequence b has the cache's rows starts[b] + [0, past[b]). Those outside the cache are left out.
size_t CachedAttentionScratchBytes(const CachedAttentionSpec& spec, int workers);
void CachedAttention(const CachedAttentionSpec& spec, const float* query, const float* key,
                     const float* value, const float* key_cache, const float* value_cache,
                     const int64_t* starts, const int64_t* past, MutableReals y,
                     const Workspace& work);
SCULL_KERNEL_ENTRY(CachedAttention)

}  // namespace scull::cpu
