// BERT, and the families that differ from it only in their embeddings and their classifier: ERNIE,
// RoBERTa and XLM-R.
#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

struct BertBody {
  static BertBody Read(ModelSettings& config, int64_t usual_vocabulary, int64_t usual_padding) {
    config.Require("position_embedding_type", "\"absolute\"");
    const int64_t width = config.Size("hidden_size", 768);
    return {.vocabulary = config.Size("vocab_size", usual_vocabulary),
            .positions = config.Size("max_position_embeddings", 512),
            .token_types = config.Size("type_vocab_size", 2),
            .padding_id = config.Id("pad_token_id").value_or(usual_padding),
            .width = width,
            .hidden = config.Size("intermediate_size", 3072),
            .layers = config.Layers("num_hidden_layers", 12),
            .heads = ReadHeads(config, "num_attention_heads", 12, width),
            .activation = ReadActivation(config, "hidden_act", "gelu"),
            .norm = {.epsilon = config.Number("layer_norm_eps", 1e-12)},
            .dropout = config.Rate("hidden_dropout_prob", 0.1),
            .attention_dropout = config.Rate("attention_probs_dropout_prob", 0.1)};
  }

  Var Embedded(const BodyInputs& in) const {
    const Var& ids = in.input_ids;
    const auto in_scope = ids.builder().InScope("embeddings");
    const Var zeros = Iota(ids.builder(), {1, 1}, 0);
    Var x = TokenTable("word_embeddings", ids, vocabulary, width, padding_id);
    x = x + TokenTable("token_type_embeddings", in.token_type_ids ? in.token_type_ids : zeros,
                       token_types, width);
    x = x + (counts_after_padding
                 ? TokenTable("position_embeddings", PositionsAfterPadding(ids, padding_id),
                              positions, width, padding_id)
                 : TokenTable("position_embeddings", PositionsOf(ids), positions, width));
    if (task_types > 0) x = x + TokenTable("task_type_embeddings", zeros, task_types, width);
    return Dropout(LayerNorm("LayerNorm", x, norm), dropout);
  }

  Var AddedTo(const Var& residual, const std::string& name, const Var& x) const {
    const auto in_scope = x.builder().InScope(name);
    const Var change = Dropout(Linear("dense", x, {.units = width}), dropout);
    return LayerNorm("LayerNorm", change + residual, norm);
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    const SelfAttentionOptions attention{
        .names = {"attention.self.query", "attention.self.key", "attention.self.value"},
        .heads = heads,
        .dropout = attention_dropout,
        .mask = VisibleKeys(in.attention_mask)};
    Var x = Embedded(in);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = x.builder().InScope(Text("encoder.layer.", layer));
      x = AddedTo(x, "attention.output", SelfAttention(x, attention));
      x = AddedTo(x, "output", activation(Linear("intermediate.dense", x, {.units = hidden})));
    }
    return {x};
  }

  int64_t vocabulary, positions, token_types, padding_id, width, hidden, layers, heads;
  Activation activation;
  LayerNormOptions norm;
  double dropout, attention_dropout;
  int64_t task_types = 0;
  bool counts_after_padding = false;
};

Architecture WithHeads(const BertBody& body, ModelSettings& config, const std::string& body_name,
                       const std::string& class_name) {
  // The first published files have these, which no version of transformers has read.
  config.Ignore({"directionality", "pooler_fc_size", "pooler_num_attention_heads",
                 "pooler_num_fc_layers", "pooler_size_per_head", "pooler_type"});
  const double dropout = config.Rate("classifier_dropout", body.dropout);
  const int64_t width = body.width;
  return {.body_name = body_name,
          .class_name = class_name,
          .width = width,
          .vocabulary_size = body.vocabulary,
          .most_tokens = body.positions - (body.counts_after_padding ? body.padding_id + 1 : 0),
          .padding_id = body.padding_id,
          .has_token_types = !body.counts_after_padding,
          .body = body,
          .pooler =
              [width](const Var& x) {
                return Tanh(Linear("pooler.dense", FirstToken(x), {.units = width}));
              },
          .summary = [](const HeadInputs& in) { return in.pooler_output(); },
          .summary_dropout = dropout,
          .token_dropout = dropout};
}

Architecture RobertaCalled(const std::string& class_name, int64_t usual_vocabulary,
                           ModelSettings& config) {
  BertBody body = BertBody::Read(config, usual_vocabulary, 1);
  body.counts_after_padding = true;
  Architecture roberta = WithHeads(body, config, "roberta", class_name);
  roberta.summary = [width = body.width, rate = roberta.summary_dropout](const HeadInputs& in) {
    const Var first = Dropout(FirstToken(in.last_hidden_state), rate);
    return Tanh(Linear("classifier.dense", first, {.units = width}));
  };
  roberta.last_layer = "classifier.out_proj";
  return roberta;
}

}  // namespace

Architecture Bert(ModelSettings& config) {
  return WithHeads(BertBody::Read(config, 30522, 0), config, "bert", "Bert");
}

Architecture Ernie(ModelSettings& config) {
  BertBody body = BertBody::Read(config, 30522, 0);
  const int64_t task_types = config.Size("task_type_vocab_size", 3);
  if (config.Flag("use_task_id", false)) body.task_types = task_types;
  return WithHeads(body, config, "ernie", "Ernie");
}

Architecture Roberta(ModelSettings& config) { return RobertaCalled("Roberta", 50265, config); }

Architecture XlmRoberta(ModelSettings& config) {
  return RobertaCalled("XLMRoberta", 30522, config);
}

}  // namespace scull
