#include "scull/operators/nn/attention.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/dense.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

// What to add to the scores so that only the `visible` keys count.
Var Hiding(const Var& visible, DType dtype) {
  return Where(visible, visible.builder().Scalar(0, dtype),
               -std::numeric_limits<double>::infinity());
}

// Both masks as one term of the scores, which are [batch, heads, queries, keys]. May be absent.
Var CombinedMask(const MultiHeadAttentionInputs& inputs, const Type& scores) {
  const Dim &batch = scores.shape[0], &heads = scores.shape[1], &keys = scores.shape[3];
  Var mask = inputs.attn_mask;
  if (mask) {
    mask = IsFloat(mask.dtype()) ? Cast(mask, scores.dtype) : Hiding(Equal(mask, 0), scores.dtype);
    if (mask.rank() == 3) {
      mask = mask.dim(0) == batch * heads ? Reshape(mask, {batch, heads, mask.dim(1), mask.dim(2)})
                                          : Unsqueeze(mask, 1);
    }
  }
  const Var& padding = inputs.key_padding_mask;
  if (!padding) return mask;
  CheckOption(padding.builder(), padding.shape() == Shape{batch, keys}, "key_padding_mask",
              padding.shape(), ToString(Shape{batch, keys}));
  const Var term = Reshape(Hiding(Equal(padding, 0), scores.dtype), {batch, 1, 1, keys});
  return mask ? mask + term : term;
}

// The query, key and value, each projected to the query's width.
Vars ProjectedInputs(Vars sources, bool bias) {
  Builder builder = sources[0].builder();
  const DType dtype = sources[0].dtype();
  const int64_t width = sources[0].dim(2).value();
  const auto thirds = [&](const char* name, const Ints& dims, const Initializer& initializer) {
    return Split(builder.Parameter(name, dims, initializer, dtype), {.axis = 0, .parts = 3});
  };
  Vars weights;
  if (sources[1].dim(2) == width && sources[2].dim(2) == width) {
    weights = thirds("in_proj_weight", {3 * width, width}, XavierInit());
  } else {
    for (const char* name : {"q_proj_weight", "k_proj_weight", "v_proj_weight"}) {
      const int64_t inputs = sources[weights.size()].dim(2).value();
      weights.push_back(builder.Parameter(name, {width, inputs}, XavierInit(), dtype));
    }
  }
  const Vars biases = bias ? thirds("in_proj_bias", {3 * width}, ConstantInit(0)) : Vars(3);
  for (size_t i = 0; i < sources.size(); ++i)
    sources[i] = Affine(sources[i], weights[i], biases[i]);
  return sources;
}

bool HasPositions(const Var& x) {
  CheckOption(x.builder(), x.rank() >= 2, "the input", x.type(), "[..., length, width]");
  return HasFixedFeatures(x, -1);
}

struct MaskInputs {
  SCULL_OPTIONS((bool, key_padding_mask, false,
                 "An input [batch, keys] follows, which is not 0 where a key is padding."),
                (bool, attn_mask, false,
                 "The last input is [queries, keys]: true hides a key, and floats add to scores."));
};

Var MultiHeadAttentionEntry(const LayerCall& call,
                            const EntryOptions<MultiHeadAttentionOptions, MaskInputs>& options) {
  const int masks = (options.entry.key_padding_mask ? 1 : 0) + (options.entry.attn_mask ? 1 : 0);
  if (!call.HasInputs(1 + masks, 3 + masks))
    return Builder(call.builder).Fail(call.builder.status());
  Vars sources(call.inputs.begin(), call.inputs.end() - masks);
  sources.resize(3);
  return MultiHeadAttention(
      call.name, sources[0], options,
      {sources[1], sources[2], options.entry.key_padding_mask ? call.inputs.end()[-masks] : Var(),
       options.entry.attn_mask ? call.inputs.back() : Var()});
}

}  // namespace

Var ScaledDotProductAttention(const Arg& query, const Arg& key, const Arg& value,
                              const AttentionOptions& options) {
  Builder builder = query.builder();
  if (!HasPositions(query)) return builder.Fail(builder.status());
  Vars operands = {query, key, value};
  if (const Var& mask = options.mask) {
    operands.push_back(mask.dtype() == DType::kBool ? Hiding(mask, query.dtype()) : mask);
  }
  if (options.dropout != 0) {
    operands.insert(operands.end(), {builder.RandomKey("attention"), builder.RowOffset()});
  }
  const double scale = options.scale.value_or(1 / std::sqrt(query.dim(-1).value()));
  return builder.Op("attention", operands,
                    {{"scale", scale}, {"causal", options.causal}, {"dropout", options.dropout}});
}

Var MultiHeadAttention(const std::string& name, const Arg& query,
                       const MultiHeadAttentionOptions& options,
                       const MultiHeadAttentionInputs& inputs) {
  Builder builder = query.builder();
  const auto in_scope = builder.InScope(name);
  const Var key = inputs.key ? inputs.key : Var(query);
  Vars parts = {query, key, inputs.value ? inputs.value : key};
  if (!std::ranges::all_of(parts, IsSequence)) return builder.Fail(builder.status());
  const int64_t width = query.dim(2).value(), heads = options.heads;
  if (!CheckOption(builder, heads > 0 && width % heads == 0, "heads", heads,
                   Text("a divisor of the width ", width))) {
    return builder.Fail(builder.status());
  }

  parts = ProjectedInputs(parts, options.bias);
  const Ints swap_heads_and_length = {0, 2, 1, 3};
  for (Var& x : parts) {
    x = Transpose(Reshape(x, {x.dim(0), x.dim(1), heads, width / heads}), swap_heads_and_length);
  }
  const Type scores{query.dtype(), {query.dim(0), heads, query.dim(1), key.dim(1)}};
  const Var attended = ScaledDotProductAttention(
      parts[0], parts[1], parts[2],
      {.mask = CombinedMask(inputs, scores), .causal = options.causal, .dropout = options.dropout});
  return Linear("out_proj", Reshape(Transpose(attended, swap_heads_and_length), query.shape()),
                {.units = width, .bias = options.bias, .bias_init = ConstantInit(0)});
}

Var PositionalEncoding(const Arg& x, const PositionalEncodingOptions& options) {
  Builder builder = x.builder();
  CheckOption(builder, options.base > 0 && std::isfinite(options.base), "base", options.base,
              "a finite number above 0");
  if (!HasPositions(x)) return builder.Fail(builder.status());
  // In float32 the angles of late positions would lose most of their digits.
  const Var position = Cast(Iota(builder, {x.dim(-2), 1}, 0), DType::kFloat64);
  const Var column = Cast(Iota(builder, {x.dim(-1)}, 0), DType::kFloat64);
  const Var odd = Remainder(column, 2);
  const Var rate = Pow(options.base, (odd - column) / x.dim(-1).value());
  const Var phase = odd * (std::numbers::pi / 2);
  return x + Cast(Sin(position * rate + phase), x.dtype());
}

Var PositionEmbedding(const std::string& name, const Arg& x,
                      const PositionEmbeddingOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  if (!HasPositions(x)) return builder.Fail(builder.status());
  const Dim length = x.dim(-2);
  const int64_t least = length.is_constant() ? length.value() : 1;
  CheckOption(builder, options.max_length >= least, "max_length", options.max_length,
              Text("at least the input's length, ", length));
  const Var table =
      builder.Parameter("weight", {options.max_length, x.dim(-1).value()},
                        options.weight_init ? options.weight_init : NormalInit(), x.dtype());
  return x + (length == options.max_length ? table : Slice(table, 0, 0, length));
}

void AddAttention(Catalogue& catalogue) {
  AddOps(catalogue, AttentionOps());
  catalogue.AddLayer<EntryOptions<MultiHeadAttentionOptions, MaskInputs>>(
      "multi_head_attention",
      "Attention over [batch, length, width]. Takes a query, and perhaps a key and a value.",
      MultiHeadAttentionEntry);
  catalogue.AddLayer<PositionalEncodingOptions>(
      "positional_encoding", "Adds sines and cosines of the position.", PositionalEncoding);
  catalogue.AddLayer<PositionEmbeddingOptions>(
      "position_embedding", "Adds a learned vector for each position.", PositionEmbedding);
}

}  // namespace scull
