// DistilBERT: BERT's layers under other names, with no token types and no pooler.
#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

constexpr LayerNormOptions kDistilBertNorm{.epsilon = 1e-12};

struct DistilBertBody {
  Var Embedded(const Var& ids) const {
    const auto in_scope = ids.builder().InScope("embeddings");
    const Var words = TokenTable("word_embeddings", ids, vocabulary, width, padding_id);
    const Var places = TokenTable("position_embeddings", PositionsOf(ids), positions, width);
    return Dropout(LayerNorm("LayerNorm", words + places, kDistilBertNorm), dropout);
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    const SelfAttentionOptions attention{
        .names = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
        .heads = heads,
        .dropout = attention_dropout,
        .mask = VisibleKeys(in.attention_mask)};
    Var x = Embedded(in.input_ids);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = x.builder().InScope(Text("transformer.layer.", layer));
      const Var attended =
          Linear("attention.out_lin", SelfAttention(x, attention), {.units = width});
      x = LayerNorm("sa_layer_norm", attended + x, kDistilBertNorm);
      const Var wide = activation(Linear("ffn.lin1", x, {.units = hidden}));
      const Var change = Dropout(Linear("ffn.lin2", wide, {.units = width}), dropout);
      x = LayerNorm("output_layer_norm", change + x, kDistilBertNorm);
    }
    return {x};
  }

  int64_t vocabulary, positions, padding_id, width, hidden, layers, heads;
  Activation activation;
  double dropout, attention_dropout;
};

}  // namespace

Architecture DistilBert(ModelSettings& config) {
  // Sinusoids are only where the stored positions began.
  config.Ignore({"sinusoidal_pos_embds", "qa_dropout", "tie_weights_"});
  const int64_t width = config.Size("dim", 768);
  const DistilBertBody body{.vocabulary = config.Size("vocab_size", 30522),
                            .positions = config.Size("max_position_embeddings", 512),
                            .padding_id = config.Id("pad_token_id").value_or(0),
                            .width = width,
                            .hidden = config.Size("hidden_dim", 3072),
                            .layers = config.Layers("n_layers", 6),
                            .heads = ReadHeads(config, "n_heads", 12, width),
                            .activation = ReadActivation(config, "activation", "gelu"),
                            .dropout = config.Rate("dropout", 0.1),
                            .attention_dropout = config.Rate("attention_dropout", 0.1)};
  return {.body_name = "distilbert",
          .class_name = "DistilBert",
          .width = width,
          .vocabulary_size = body.vocabulary,
          .most_tokens = body.positions,
          .padding_id = body.padding_id,
          .body = body,
          .summary =
              [width](const HeadInputs& in) {
                return Relu(
                    Linear("pre_classifier", FirstToken(in.last_hidden_state), {.units = width}));
              },
          .summary_dropout = config.Rate("seq_classif_dropout", 0.2),
          .token_dropout = body.dropout};
}

}  // namespace scull
