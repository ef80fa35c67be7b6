// MPNet: RoBERTa's embeddings, and in every layer a learned bias for how far a key is from its
// query.
#include <cmath>
#include <limits>

#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

// transformers fixes these, whatever config.json says.
constexpr int64_t kPaddingId = 1, kBuckets = 32, kFarthest = 128;

// The bucket of each distance up to kFarthest, for a key before its query. The first half of them
// are exact, and the rest grow geometrically.
Ints BucketsOfDistances() {
  constexpr int64_t kOnEachSide = kBuckets / 2, kExact = kOnEachSide / 2;
  Ints buckets;
  for (int64_t distance = 0; distance <= kFarthest; ++distance) {
    // Twice as far is two buckets further, which whole numbers can say without rounding.
    int64_t bucket = std::min(distance, kExact);
    while (bucket >= kExact && bucket + 1 < kOnEachSide &&
           distance * distance >= (kExact * kExact) << (bucket + 1 - kExact))
      ++bucket;
    buckets.push_back(bucket);
  }
  return buckets;
}

struct MpNetBody {
  Var Embedded(const Var& ids) const {
    const auto in_scope = ids.builder().InScope("embeddings");
    const Var words = TokenTable("word_embeddings", ids, vocabulary, width, kPaddingId);
    const Var places = TokenTable("position_embeddings", PositionsAfterPadding(ids, kPaddingId),
                                  positions, width, kPaddingId);
    return Dropout(LayerNorm("LayerNorm", words + places, norm), dropout);
  }

  // What is added to the scores of attention.
  Var ScoreBias(const BodyInputs& in) const {
    Builder builder = in.input_ids.builder();
    const Shape square = {in.input_ids.dim(1), in.input_ids.dim(1)};
    const Var ahead = Iota(builder, square, 1) - Iota(builder, square, 0);
    const Var table = builder.Constant(*Tensor::FromValues({kFarthest + 1}, BucketsOfDistances()));
    const Var bucket = Gather(table, Minimum(Abs(ahead), kFarthest)) +
                       Cast(ahead > 0, DType::kInt64) * (kBuckets / 2);
    const Var by_head = TokenTable("encoder.relative_attention_bias", bucket, buckets, heads);
    Var bias = Unsqueeze(Transpose(by_head, {2, 0, 1}), 0);
    if (!in.attention_mask) return bias;
    return Where(VisibleKeys(in.attention_mask), bias, std::numeric_limits<float>::lowest());
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    Var x = Embedded(in.input_ids);
    const SelfAttentionOptions attention{
        .names = {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
        .heads = heads,
        .dropout = attention_dropout,
        .mask = ScoreBias(in)};
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = x.builder().InScope(Text("encoder.layer.", layer));
      const Var attended =
          Linear("attention.attn.o", SelfAttention(x, attention), {.units = width});
      x = LayerNorm("attention.LayerNorm", Dropout(attended, dropout) + x, norm);
      const Var wide = activation(Linear("intermediate.dense", x, {.units = hidden}));
      const Var change = Dropout(Linear("output.dense", wide, {.units = width}), dropout);
      x = LayerNorm("output.LayerNorm", change + x, norm);
    }
    return {x};
  }

  int64_t vocabulary, positions, buckets, width, hidden, layers, heads;
  Activation activation;
  LayerNormOptions norm;
  double dropout, attention_dropout;
};

}  // namespace

Architecture MpNet(ModelSettings& config) {
  config.Require("pad_token_id", Text(kPaddingId));
  const int64_t width = config.Size("hidden_size", 768);
  const MpNetBody body{.vocabulary = config.Size("vocab_size", 30527),
                       .positions = config.Size("max_position_embeddings", 512),
                       .buckets = config.Size("relative_attention_num_buckets", kBuckets),
                       .width = width,
                       .hidden = config.Size("intermediate_size", 3072),
                       .layers = config.Layers("num_hidden_layers", 12),
                       .heads = ReadHeads(config, "num_attention_heads", 12, width),
                       .activation = ReadActivation(config, "hidden_act", "gelu"),
                       .norm = {.epsilon = config.Number("layer_norm_eps", 1e-12)},
                       .dropout = config.Rate("hidden_dropout_prob", 0.1),
                       .attention_dropout = config.Rate("attention_probs_dropout_prob", 0.1)};
  const auto dense = [width](const char* name, const Var& x) {
    return Tanh(Linear(name, x, {.units = width}));
  };
  return {.body_name = "mpnet",
          .class_name = "MPNet",
          .width = width,
          .vocabulary_size = body.vocabulary,
          .most_tokens = body.positions - kPaddingId - 1,
          .padding_id = kPaddingId,
          .body = body,
          .pooler = [dense](const Var& x) { return dense("pooler.dense", FirstToken(x)); },
          .summary =
              [dense, rate = body.dropout](const HeadInputs& in) {
                return dense("classifier.dense", Dropout(FirstToken(in.last_hidden_state), rate));
              },
          .summary_dropout = body.dropout,
          .last_layer = "classifier.out_proj",
          .token_dropout = body.dropout};
}

}  // namespace scull
