#include "scull/operators/nn/cached_attention.h"

#include <algorithm>
#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/attention.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kKeyCache, kValueCache, kStarts, kPast, kInputs };

absl::Status CheckAttributes(const Attrs& attrs) {
  if (!std::isfinite(attrs.Float("scale")))
    return InvalidArgument("scale is ", attrs.Float("scale"), ", expected a finite number");
  if (attrs.Int("window") < 0)
    return InvalidArgument("window is ", attrs.Int("window"), ", expected 0 or more");
  if (attrs.Int("capacity") < 1)
    return InvalidArgument("capacity is ", attrs.Int("capacity"), ", expected 1 or more");
  return {};
}

absl::StatusOr<Types> InferCachedAttention(const Types& in, const Attrs& attrs) {
  SCULL_RETURN_IF_ERROR(SameAsFloatInput(in, attrs).status());
  SCULL_RETURN_IF_ERROR(CheckAttributes(attrs));
  const Shape &query = in[kQuery].shape, &key = in[kKey].shape, &cache = in[kKeyCache].shape;
  if (query.size() != 4 || key.size() != 4 || cache.size() != 2) {
    return InvalidArgument("query ", query, ", key ", key, " and key cache ", cache,
                           " need the ranks 4, 4 and 2");
  }
  const Dim &heads = query[2], &key_heads = key[2];
  if (!heads.is_constant() || !key_heads.is_constant() || key_heads.value() < 1 ||
      heads.value() % key_heads.value() != 0) {
    return InvalidArgument("the key has ", key_heads,
                           " heads, expected a fixed divisor of the query's ", heads);
  }
  const DType dtype = in[kQuery].dtype;
  const Type new_keys{dtype, {query[0], query[1], key_heads, query[3]}};
  const Type table{dtype, {cache[0], key_heads * query[3]}};
  const Type for_each_sequence{DType::kInt64, {query[0]}};
  SCULL_RETURN_IF_ERROR(ExpectType("the key", in[kKey], new_keys));
  SCULL_RETURN_IF_ERROR(ExpectType("the value", in[kValue], new_keys));
  SCULL_RETURN_IF_ERROR(ExpectType("the key cache", in[kKeyCache], table));
  SCULL_RETURN_IF_ERROR(ExpectType("the value cache", in[kValueCache], table));
  SCULL_RETURN_IF_ERROR(ExpectType("starts", in[kStarts], for_each_sequence));
  SCULL_RETURN_IF_ERROR(ExpectType("past", in[kPast], for_each_sequence));
  return Types{in[kQuery]};
}

// Each sequence's last `span` earlier tokens are gathered and put before the new ones. Where it has
// fewer, the first places are zeros and are masked.
Vars DecomposeCachedAttention(const OpContext& op) {
  const Builder builder = op.builder();
  const Var query = op.x(kQuery);
  const Dim batch = query.dim(0), length = query.dim(1), features = query.dim(3);
  const int64_t key_heads = op.x(kKey).dim(2).value(), group = query.dim(2).value() / key_heads;
  const Dim cache_rows = op.x(kKeyCache).dim(0);
  const int64_t window = op.attrs().Int("window");
  int64_t capacity = op.attrs().Int("capacity");
  if (cache_rows.is_constant()) capacity = std::min(capacity, cache_rows.value());
  const int64_t span = window == 0 ? capacity : std::min(window, capacity);
  const Dim keys = length + span;

  const Var end = DimValue(builder, cache_rows);
  const Var starts = Minimum(Maximum(Unsqueeze(op.x(kStarts), 1), 0), end);
  const Var past = Minimum(Maximum(Unsqueeze(op.x(kPast), 1), 0), Minimum(end - starts, capacity));
  // The position of each key in its sequence, as [batch, keys].
  const Var position = past + (Iota(builder, {1, keys}, 1) - span);
  const Var earlier = Slice(position, 1, 0, span);
  const Var rows = Reshape(Where(earlier >= 0, starts + earlier, -1), {batch * span, 1});
  const auto after_cache = [&](Input cache, Input fresh) {
    const Var gathered = GatherAlong(op.x(cache), rows, 0);
    return Concat({Reshape(gathered, {batch, span, key_heads, features}), op.x(fresh)});
  };
  // As [batch, key heads, group, tokens, features].
  const auto by_head = [&](const Var& x, int64_t own_group) {
    const Var split = Reshape(x, {batch, x.dim(1), key_heads, own_group, features});
    return BroadcastTo(Transpose(split, {0, 2, 3, 1, 4}),
                       {batch, key_heads, group, x.dim(1), features});
  };

  const Var how_far_back = Iota(builder, {length, 1}, 0) + span - Iota(builder, {1, keys}, 1);
  Var visible = Reshape(position >= 0, {batch, 1, 1, 1, keys}) & (how_far_back >= 0);
  if (window != 0) visible = visible & (how_far_back < window);
  const Var attended =
      ScaledDotProductAttention(by_head(query, group), by_head(after_cache(kKeyCache, kKey), 1),
                                by_head(after_cache(kValueCache, kValue), 1),
                                {.mask = visible, .scale = op.attrs().Float("scale")});
  return {Reshape(Transpose(attended, {0, 3, 1, 2, 4}), query.shape())};
}

}  // namespace

Var AttentionWithCache(const Arg& query, const Arg& key, const Arg& value,
                       const AttentionCache& cache, const CachedAttentionOptions& options) {
  return query.builder().Op(
      "attention_with_cache",
      {query, key, value, cache.keys, cache.values, cache.starts, cache.past},
      {{"scale", options.scale}, {"window", options.window}, {"capacity", cache.capacity}});
}

OpDef AttentionWithCacheOp() {
  return OpDef("attention_with_cache")
      .Inputs(kInputs)
      .RequiredAttr("scale", AttrKind::kFloat)
      .OptionalAttr("window", int64_t{0})
      .RequiredAttr("capacity", AttrKind::kInt)
      .Infers(InferCachedAttention)
      .Decomposes(DecomposeCachedAttention);
}

}  // namespace scull
