// These rules import Attention, ONNX Runtime's MultiHeadAttention, and RotaryEmbedding.
#include <cmath>
#include <limits>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/shape.h"

namespace scull {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();
enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };

// As [batch, heads, length, size]. If the heads are joined in x, the attribute counts them.
absl::StatusOr<Var> ByHeads(const NodeUse& use, const Var& x, const std::string& attribute) {
  if (x.rank() == 4) return x;
  const int64_t heads = use.Int(attribute);
  if (x.rank() != 3 || heads < 1) {
    return InvalidArgument("an input is ", x.shape(), ", expected 4 axes, or 3 and ", attribute);
  }
  return Transpose(Reshape(x, {x.dim(0), x.dim(1), heads, x.dim(2) / heads}), {0, 2, 1, 3});
}

// The reverse of ByHeads, if `like` had its heads joined.
Var JoinedLike(const Var& y, const Var& like) {
  if (like.rank() == 4) return y;
  return Reshape(Transpose(y, {0, 2, 1, 3}), {y.dim(0), y.dim(2), y.dim(1) * y.dim(3)});
}

// The size of the query's heads must be constant.
double UsualScale(const Var& query) { return 1 / std::sqrt(query.dim(3).value()); }

// The keys or the values, after those of the past.
absl::StatusOr<Var> Present(const NodeUse& use, const Var& x, const Var& past, const Dim& batch) {
  SCULL_ASSIGN_OR_RETURN(Var present, ByHeads(use, x, "kv_num_heads"));
  SCULL_RETURN_IF_ERROR(use.builder().status());
  present = NodeUse::WithSize(present, 0, batch);
  if (!past) return present;
  if (past.rank() != 4) return InvalidArgument("the past is ", past.shape(), ", expected 4 axes");
  return Concat({NodeUse::WithSize(past, 0, batch), present}, {.axis = 2});
}

// Bools for the keys that each query may see by position; absent if it may see them all.
Var Visible(const NodeUse& use, const Dim& queries, const Dim& keys, bool causal) {
  const int64_t left = use.Int("left_window_size", -1);
  const int64_t right = causal ? 0 : use.Int("right_window_size", -1);
  if (left < 0 && right < 0 && !use.x(kKeyLengths)) return {};
  const Builder builder = use.builder();
  const Var key = Iota(builder, {1, keys}, 1);
  const Var end =
      use.x(kKeyLengths) ? Reshape(use.x(kKeyLengths), {-1, 1, 1, 1}) : DimValue(builder, keys);
  // After a cache, the queries are the last of the sequence.
  Var query = Iota(builder, {queries, 1}, 0);
  if (use.x(kKeyLengths)) query = query + end - DimValue(builder, queries);
  if (use.x(kPastKey)) query = query + DimValue(builder, use.x(kPastKey).dim(2));
  Var visible = key < end;
  if (left >= 0) visible = visible & (query - key <= left);
  if (right >= 0) visible = visible & (key - query <= right);
  return visible;
}

// `bias` with the scores' sizes on the axes where it does not broadcast.
Var FittedToScores(Var bias, const Type& scores) {
  for (int back = 1; back <= std::min(bias.rank(), 4); ++back) {
    if (bias.dim(-back) == 1) continue;
    bias = NodeUse::WithSize(bias, bias.rank() - back, scores.shape[4 - back]);
  }
  return bias;
}

// What is added to scores of this type; absent if nothing is.
Var ScoreBias(const NodeUse& use, const Type& scores, bool causal) {
  const Var zero = use.builder().Scalar(0, scores.dtype);
  Var bias = use.x(kMask);
  if (bias) {
    bias = bias.dtype() == DType::kBool ? Where(bias, zero, kHidden) : Cast(bias, scores.dtype);
    const Dim missing = scores.shape[3] - (bias.rank() > 0 ? bias.dim(-1) : scores.shape[3]);
    if (use.opset() >= 24 && missing.is_constant() && missing.value() > 0) {
      bias = Pad(bias, {.padding = Ints{0, missing.value()}, .axes = {-1}, .value = kHidden});
    }
  }
  if (const Var visible = Visible(use, scores.shape[2], scores.shape[3], causal)) {
    const Vars parts = use.Matched({visible, bias ? bias : zero});
    bias = Where(parts[0], parts[1], kHidden);
  }
  return bias ? FittedToScores(bias, scores) : bias;
}

// Attention step by step, for what the whole op cannot do: capping the scores, or giving them as an
// output. Returns the result, and the stage of the scores that the node asks to see.
RuleResult InStages(const NodeUse& use, const Vars& operands, double scale) {
  const int64_t shown = use.Int("qk_matmul_output_mode");
  if (shown < 0 || shown > 3) return Unsupported("qk_matmul_output_mode ", shown);
  const double cap = use.Float("softcap");
  const Var scores = Matmul(operands[kQuery] * scale, operands[kKey], {.transpose_b = true});
  const Var capped = cap > 0 ? Tanh(scores / cap) * cap : scores;
  const Var biased = operands.size() > kMask ? capped + operands[kMask] : capped;
  const Var blind = Equal(ReduceMax(biased, {-1}, true), kHidden);
  const Var weights = Where(blind, 0, Softmax(Where(blind, 0, biased)));
  return Vars{Matmul(weights, operands[kValue]), Vars{scores, capped, biased, weights}[shown]};
}

RuleResult Attention(const NodeUse& use) {
  Builder builder = use.builder();
  if (!use.x(kPastKey) != !use.x(kPastValue) || (use.x(kPastKey) && use.x(kKeyLengths))) {
    return InvalidArgument("past_key and past_value go together, and without nonpad_kv_seqlen");
  }
  SCULL_ASSIGN_OR_RETURN(const Var query, ByHeads(use, use.x(kQuery), "q_num_heads"));
  SCULL_ASSIGN_OR_RETURN(const Var key, Present(use, use.x(kKey), use.x(kPastKey), query.dim(0)));
  SCULL_ASSIGN_OR_RETURN(const Var value,
                         Present(use, use.x(kValue), use.x(kPastValue), query.dim(0)));
  SCULL_RETURN_IF_ERROR(builder.status());
  // How many heads of the query share one of the keys.
  const Dim sharers = query.dim(1) == key.dim(1) ? 1 : query.dim(1) / key.dim(1);
  if (!sharers.is_constant() || (!use.has("scale") && !query.dim(3).is_constant())) {
    return Unsupported("a query of ", query.shape(), ", whose heads have no fixed size,");
  }
  const auto shared = [&](const Var& x) {
    return sharers == 1 ? x : RepeatInterleave(x, {.repeats = sharers.value(), .axis = 1});
  };
  Vars operands = {query, shared(key), shared(NodeUse::WithSize(value, 2, key.dim(2)))};

  const bool whole = use.Float("softcap") <= 0 && !use.wants(3);
  const bool op_is_causal =
      use.Flag("is_causal") && whole && !use.x(kPastKey) && !use.x(kKeyLengths);
  const Type scores{query.dtype(), {query.dim(0), query.dim(1), query.dim(2), key.dim(2)}};
  if (const Var bias = ScoreBias(use, scores, use.Flag("is_causal") && !op_is_causal)) {
    operands.push_back(bias);
  }
  const double scale = use.has("scale") ? use.Float("scale") : UsualScale(query);
  if (whole) {
    const Var y = builder.Op("attention", operands, {{"scale", scale}, {"causal", op_is_causal}});
    return Vars{JoinedLike(y, use.x()), key, value};
  }
  SCULL_ASSIGN_OR_RETURN(const Vars results, InStages(use, operands, scale));
  return Vars{JoinedLike(results[0], use.x()), key, value, results[1]};
}

// What ONNX Runtime's key padding mask adds to the scores. It holds each row's number of keys, or
// is [batch, keys] or [batch, queries, keys] with 0 for a hidden key.
absl::StatusOr<Var> PaddingBias(const NodeUse& use, const Var& mask, const Type& scores) {
  const Dim &batch = scores.shape[0], &queries = scores.shape[2], &keys = scores.shape[3];
  Var visible;
  if (mask.rank() == 1) {
    const Var lengths = Reshape(InShape(mask, {batch}, "the mask"), {batch, 1, 1, 1});
    visible = Iota(use.builder(), {keys}, 0) < Cast(lengths, DType::kInt64);
  } else if (mask.rank() == 2) {
    visible = Reshape(InShape(mask, {batch, keys}, "the mask"), {batch, 1, 1, keys}) > 0;
  } else if (mask.rank() == 3) {
    visible = Unsqueeze(InShape(mask, {batch, queries, keys}, "the mask"), 1) > 0;
  } else {
    return Unsupported("a mask of ", mask.shape());
  }
  return Where(visible, use.builder().Scalar(0, scores.dtype),
               use.Float("mask_filter_value", -10000));
}

// The reader has already added the op's bias to the first three inputs.
RuleResult MultiHeadAttention(const NodeUse& use) {
  constexpr size_t kPaddingMask = 4, kScoreBias = 5;
  if (use.inputs().size() > kScoreBias + 1) return Unsupported("a cache of past keys");
  if (!use.x(kKey) || !use.x(kValue)) return Unsupported("a packed query, key or value");
  Vars operands;
  for (const size_t input : {kQuery, kKey, kValue}) {
    SCULL_ASSIGN_OR_RETURN(operands.emplace_back(), ByHeads(use, use.x(input), "num_heads"));
    operands.back() = NodeUse::WithSize(operands.back(), 0, operands[kQuery].dim(0));
  }
  SCULL_RETURN_IF_ERROR(use.builder().status());
  const Var query = operands[kQuery];
  if (!query.dim(3).is_constant()) return Unsupported("a query of ", use.x().shape());
  const Dim keys = operands[kKey].dim(2);
  operands[kValue] = NodeUse::WithSize(operands[kValue], 2, keys);

  const Type scores{query.dtype(), {query.dim(0), query.dim(1), query.dim(2), keys}};
  Var bias = use.x(kScoreBias);
  if (bias) bias = FittedToScores(bias, scores);
  if (use.x(kPaddingMask)) {
    SCULL_ASSIGN_OR_RETURN(const Var padding, PaddingBias(use, use.x(kPaddingMask), scores));
    bias = bias ? bias + padding : padding;
  }
  if (bias) operands.push_back(bias);
  const double scale = use.Float("scale") != 0 ? use.Float("scale") : UsualScale(query);
  const Var y = use.builder().Op("attention", operands,
                                 {{"scale", scale}, {"causal", use.Flag("unidirectional")}});
  return Vars{JoinedLike(y, use.x())};
}

RuleResult RotaryEmbedding(const NodeUse& use) {
  SCULL_ASSIGN_OR_RETURN(const Var x, ByHeads(use, use.x(), "num_heads"));
  const Dim size = x.dim(3);
  const Dim turned = use.Int("rotary_embedding_dim") == 0 ? size : use.Int("rotary_embedding_dim");
  const Dim half = turned / 2;
  const auto table = [&](const Var& cache) {
    const Var rows = use.x(3) ? Gather(cache, use.x(3)) : cache;
    if (rows.rank() == 3 && rows.dim(2) == half && half * 2 == turned) return Unsqueeze(rows, 1);
    return use.builder().Fail(
        Text("a cache gives ", rows.shape(), ", expected [batch, length, half of ", turned, "]"));
  };
  const bool interleaved = use.Flag("interleaved");
  const int64_t step = interleaved ? 2 : 1;
  const Vars parts =
      use.Matched({Slice(x, 3, 0, half, step), Slice(x, 3, interleaved ? 1 : half, half, step),
                   table(use.x(1)), table(use.x(2))});
  const Var &first = parts[0], &second = parts[1], &cos = parts[2], &sin = parts[3];
  const Vars pair = {cos * first - sin * second, sin * first + cos * second};
  Var y = interleaved ? Flatten(Stack(pair, {.axis = 4}), {.axis = 3}) : Concat(pair, {.axis = 3});
  if (turned != size) y = Concat({y, Slice(x, 3, turned, size - turned)}, {.axis = 3});
  return Vars{JoinedLike(y, use.x())};
}

}  // namespace

Rules AttentionRules() {
  return {
      {"Attention", 3, 7,
       "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
       "right_window_size scale softcap softmax_precision",
       Attention},
      {"com.microsoft.MultiHeadAttention", 1, 10,
       "mask_filter_value num_heads scale unidirectional", MultiHeadAttention},
      {"RotaryEmbedding", 3, 4, "interleaved num_heads rotary_embedding_dim", RotaryEmbedding},
  };
}

}  // namespace scull
