#include "scull/executor/cpu/kernels/attention/cached_attention.h"

#include <algorithm>
#include <array>
#include <limits>

#include "scull/executor/cpu/kernels/attention/attention.h"
#include "scull/executor/cpu/kernels/attention/score_loops.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/attention/cached_attention.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// A head's rows lie apart in the cache, which the hardware's own prefetching follows poorly.
HWY_INLINE void PrefetchLaterRow(const Rows& rows, int64_t row) {
  constexpr int64_t kRowsAhead = 16, kLineFloats = 16;
  if (row + kRowsAhead >= rows.count) return;
  const float* const later = rows.data.floats() + (row + kRowsAhead) * rows.stride;
  for (int64_t at = 0; at < rows.width; at += kLineFloats) __builtin_prefetch(later + at);
}

// Writes the product of the query with each row.
void ScoresOnTarget(const float* query, const Rows& keys, float* scores) {
  for (int64_t i = 0; i < keys.count; ++i) {
    const float* const key = keys.data.floats() + i * keys.stride;
    PrefetchLaterRow(keys, i);
    Vector sum = hn::Zero(d);
    ForVectors(keys.width, [&](int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
      sum = hn::MulAdd(LoadUpTo(d, query + at, count), LoadUpTo(d, key + at, count), sum);
    });
    scores[i] = hn::GetLane(hn::SumOfLanes(d, sum));
  }
}

// Writes the sum of the rows of both parts, each times its weight.
void MixOnTarget(const float* weights, const std::array<Rows, 2>& values, MutableReals y) {
  constexpr int kVectors = 4;
  const int64_t width = values[0].width;
  for (int64_t first = 0; first < width; first += kVectors * kLanes) {
    const auto for_vectors = [&](const auto& visit) SCULL_INLINE_LAMBDA {
      SCULL_UNROLLED for (int v = 0; v < kVectors; ++v) {
        if (const int64_t at = first + v * kLanes; at < width) visit(v, at, width - at);
      }
    };
    Vector sums[kVectors];
    SCULL_UNROLLED for (Vector& sum : sums) sum = hn::Zero(d);
    const float* next = weights;
    for (const Rows& part : values) {
      for (int64_t i = 0; i < part.count; ++i) {
        const Vector weight = hn::Set(d, *next++);
        const float* const row = part.data.floats() + i * part.stride;
        if (first == 0) PrefetchLaterRow(part, i);
        for_vectors([&](int v, int64_t at, int64_t count) SCULL_INLINE_LAMBDA {
          sums[v] = hn::MulAdd(weight, LoadUpTo(d, row + at, count), sums[v]);
        });
      }
    }
    for_vectors([&](int v, int64_t at, int64_t count)
                    SCULL_INLINE_LAMBDA { StoreUpTo(sums[v], d, y + at, count); });
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {
namespace dense {
namespace {

constexpr int64_t kLeastTiledQueries = 8;
constexpr double kElementNanoseconds = 0.1;

struct Operands {
  const float *query, *key, *value, *key_cache, *value_cache;
  const int64_t *starts, *past;
  MutableReals y;
};

class Attender {
 public:
  explicit Attender(const CachedAttentionSpec& spec)
      : spec_(spec),
        row_(spec.key_heads * spec.features),
        group_(spec.heads / spec.key_heads),
        most_keys_(spec.length +
                   (spec.window > 0 ? std::min(spec.capacity, spec.window - 1) : spec.capacity)),
        is_tiled_(spec.length >= kLeastTiledQueries) {
    if (!is_tiled_) {
      scores_ = layout_.PerWorker<float>(RoundUp(most_keys_, kStrip));
      return;
    }
    keys_ = layout_.Shared<float>(most_keys_ * row_);
    values_ = layout_.Shared<float>(most_keys_ * row_);
    log_sums_ = layout_.Shared<float>(spec.heads * spec.length);
    if (spec.window > 0) mask_ = layout_.Shared<float>(spec.length * most_keys_);
  }

  size_t ScratchBytes(int workers) const {
    return layout_.Bytes(workers) +
           (is_tiled_ ? AttentionScratchBytes(Tiled(most_keys_), workers) : 0);
  }

  void Run(const Operands& in, const Workspace& work) const {
    if (is_tiled_) {
      for (int64_t sequence = 0; sequence < spec_.batch; ++sequence) RunTiled(in, sequence, work);
      return;
    }
    const double nanoseconds =
        kElementNanoseconds *
        static_cast<double>(2 * spec_.features * (Cached(in, 0, 0).size() + 1));
    ForEach(
        work.parallel, spec_.batch * spec_.length * spec_.heads, nanoseconds,
        [&](int64_t item, int worker) { RunHead(in, item, layout_.Get(work, scores_, worker)); });
  }

 private:
  // The rows of the cache that this query of the sequence sees.
  Range Cached(const Operands& in, int64_t sequence, int64_t query) const {
    const int64_t start = std::clamp<int64_t>(in.starts[sequence], 0, spec_.cache_rows);
    const int64_t past = std::clamp<int64_t>(in.past[sequence], 0,
                                             std::min(spec_.capacity, spec_.cache_rows - start));
    const int64_t seen =
        spec_.window > 0 ? std::clamp<int64_t>(spec_.window - 1 - query, 0, past) : past;
    return {start + past - seen, start + past};
  }

  // One head of one query.
  void RunHead(const Operands& in, int64_t item, float* scores) const {
    const int64_t features = spec_.features, token = item / spec_.heads,
                  query = token % spec_.length;
    const int64_t column = item % spec_.heads / group_ * features;
    const Range cached = Cached(in, token / spec_.length, query);
    const int64_t fresh = spec_.window > 0 ? std::min(query + 1, spec_.window) : query + 1;
    const auto parts = [&](const float* cache, const float* added) {
      return std::array{Rows{cache + (cached.begin * row_ + column), cached.size(), features, row_},
                        Rows{added + ((token + 1 - fresh) * row_ + column), fresh, features, row_}};
    };
    float* next = scores;
    for (const Rows& keys : parts(in.key_cache, in.key)) {
      SCULL_DISPATCH(ScoresOnTarget)(in.query + item * features, keys, next);
      next += keys.count;
    }
    ScoresToWeights(scores, next - scores, spec_.scale, nullptr, nullptr);
    SCULL_DISPATCH(MixOnTarget)(scores, parts(in.value_cache, in.value), in.y + item * features);
  }

  // The batch of that attention is [key heads, group].
  AttentionSpec Tiled(int64_t keys) const {
    const int64_t features = spec_.features;
    const Matrices own{{{group_ * features, features}}, spec_.heads * features},
        shared{{{features, 0}}, row_};
    return {.batch = {2, {spec_.key_heads, group_}},
            .queries = spec_.length,
            .keys = keys,
            .features = features,
            .value_features = features,
            .scale = spec_.scale,
            .causal = true,
            .query = own,
            .key = shared,
            .value = shared,
            .mask = {{}, keys},
            .y = own,
            .mixed = {.pairs = spec_.mixed.pairs},
            .earlier_keys = keys - spec_.length};
  }

  void RunTiled(const Operands& in, int64_t sequence, const Workspace& work) const {
    const Range cached = Cached(in, sequence, 0);
    const int64_t length = spec_.length, keys = cached.size() + length;
    const auto joined = [&](const float* cache, const float* added, Slot<float> slot) {
      float* const all = layout_.Get(work, slot);
      std::copy_n(added + sequence * length * row_, length * row_,
                  std::copy_n(cache + cached.begin * row_, cached.size() * row_, all));
      return all;
    };
    float* const mask =
        spec_.window > 0 && keys > spec_.window ? layout_.Get(work, mask_) : nullptr;
    for (int64_t query = 0; mask != nullptr && query < length; ++query) {
      const int64_t hidden = std::max<int64_t>(cached.size() + query + 1 - spec_.window, 0);
      std::fill_n(std::fill_n(mask + query * keys, hidden, -std::numeric_limits<float>::infinity()),
                  keys - hidden, 0.0F);
    }
    const int64_t first = sequence * length * spec_.heads * spec_.features;
    Attention(Tiled(keys), in.query + first, joined(in.key_cache, in.key, keys_),
              joined(in.value_cache, in.value, values_), mask, nullptr, nullptr, in.y + first,
              layout_.Get(work, log_sums_),
              {static_cast<char*>(work.scratch) + layout_.Bytes(0), work.parallel});
  }

  const CachedAttentionSpec& spec_;
  const int64_t row_, group_, most_keys_;
  const bool is_tiled_;
  ScratchLayout layout_;
  Slot<float> scores_, keys_, values_, log_sums_, mask_;
};

}  // namespace
}  // namespace dense

size_t CachedAttentionScratchBytes(const CachedAttentionSpec& spec, int workers) {
  return dense::Attender(spec).ScratchBytes(workers);
}

void CachedAttention(const CachedAttentionSpec& spec, const float* query, const float* key,
                     const float* value, const float* key_cache, const float* value_cache,
                     const int64_t* starts, const int64_t* past, MutableReals y,
                     const Workspace& work) {
  dense::Attender(spec).Run({query, key, value, key_cache, value_cache, starts, past, y}, work);
}

}  // namespace scull::cpu
#endif
