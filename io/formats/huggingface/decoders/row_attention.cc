#include "scull/io/formats/huggingface/decoders/row_attention.h"

#include "scull/operators/operators.h"

namespace scull {
namespace {

// Which keys a query may see, beside the causal rule, as bool[batch or 1, 1, 1, queries or 1,
// keys]. It is absent if that is all of them.
Var VisibleKeys(const DecoderInputs& inputs, std::optional<int64_t> window) {
  const Dim batch = inputs.input_ids.dim(0), length = inputs.input_ids.dim(1);
  const Builder builder = inputs.input_ids.builder();
  const auto how_far_back = [&] {
    return Iota(builder, {1, 1, 1, length, 1}, 3) - Iota(builder, {1, 1, 1, 1, length}, 4);
  };
  Var visible;
  const auto require = [&](const Var& also) { visible = visible ? visible & also : also; };
  if (window && !(length.is_constant() && length.value() <= *window))
    require(how_far_back() < *window);
  if (inputs.position_ids)
    require(how_far_back() <= Reshape(inputs.position_ids, {batch, 1, 1, length, 1}));
  if (inputs.attention_mask)
    require(Reshape(NotEqual(inputs.attention_mask, 0), {batch, 1, 1, 1, length}));
  return visible;
}

}  // namespace

Attend AttendWithinRows(const DecoderInputs& inputs) {
  return [inputs](const CausalAttention& in) {
    if (!in.query.ok() || !in.key.ok() || !in.value.ok()) return in.query;
    const Dim batch = in.query.dim(0), length = in.query.dim(1), features = in.query.dim(3);
    const int64_t key_heads = in.key.dim(2).value(), group = in.query.dim(2).value() / key_heads;
    // All three become [batch, key heads, group, length, features], which copies nothing.
    const auto by_head = [&](const Var& x, int64_t own_group) {
      const Var heads =
          Transpose(Reshape(x, {batch, length, key_heads, own_group, features}), {0, 2, 3, 1, 4});
      return BroadcastTo(heads, {batch, key_heads, group, length, features});
    };
    const Var attended = ScaledDotProductAttention(by_head(in.query, group), by_head(in.key, 1),
                                                   by_head(in.value, 1),
                                                   {.mask = VisibleKeys(inputs, in.window),
                                                    .causal = true,
                                                    .dropout = in.dropout,
                                                    .scale = in.scale});
    return Reshape(Transpose(attended, {0, 3, 1, 2, 4}), in.query.shape());
  };
}

}  // namespace scull
