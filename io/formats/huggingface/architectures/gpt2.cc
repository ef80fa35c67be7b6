// GPT-2: a decoder with learned positions and layer norms, whose weights are stored transposed.
#include <cmath>

#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

// A linear layer whose weight is [inputs, units].
Var TransposedLinear(const std::string& name, const Var& x, int64_t units) {
  if (!x.ok()) return x;
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  const Var weight = builder.Parameter("weight", {x.dim(2).value(), units}, NormalInit());
  const Var product = Matmul(Reshape(x, {x.dim(0) * x.dim(1), x.dim(2)}), weight);
  return Reshape(product + builder.Parameter("bias", {units}, ConstantInit(0)),
                 {x.dim(0), x.dim(1), units});
}

struct Gpt2Body {
  Var Attention(const Var& x, int64_t layer, const Attend& attend) const {
    const Var joined = TransposedLinear("attn.c_attn", x, 3 * width);
    if (!joined.ok()) return joined;
    Vars parts = Split(joined, {.axis = 2, .parts = 3});
    for (Var& part : parts) part = Reshape(part, {x.dim(0), x.dim(1), heads, width / heads});
    double scale = scales_by_size ? 1 / std::sqrt(width / heads) : 1;
    if (scales_by_layer) scale /= static_cast<double>(layer + 1);
    const Var attended =
        attend({layer, parts[0], parts[1], parts[2], scale, std::nullopt, attention_dropout});
    return TransposedLinear("attn.c_proj", Reshape(attended, x.shape()), width);
  }

  BodyOutputs operator()(const BodyInputs& in) const {
    Builder builder = in.input_ids.builder();
    const Var words = TokenTable("wte", in.input_ids, vocabulary, width);
    Var x =
        Dropout(words + TokenTable("wpe", in.position_ids, positions, width), embedding_dropout);
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = builder.InScope(Text("h.", layer));
      x = x + Dropout(Attention(LayerNorm("ln_1", x, norm), layer, in.attend), dropout);
      const Var wide = activation(TransposedLinear("mlp.c_fc", LayerNorm("ln_2", x, norm), hidden));
      x = x + Dropout(TransposedLinear("mlp.c_proj", wide, width), dropout);
    }
    return {.last_hidden_state = LayerNorm("ln_f", x, norm),
            .token_table = builder.Parameter("wte.weight", {vocabulary, width}, NormalInit())};
  }

  int64_t vocabulary, positions, width, hidden, layers, heads;
  Activation activation;
  LayerNormOptions norm;
  double dropout, embedding_dropout, attention_dropout;
  bool scales_by_size, scales_by_layer;
};

}  // namespace

Architecture Gpt2(ModelSettings& config) {
  // These are for a head that chooses among texts, an old name of n_positions, and an order of
  // sums.
  config.Ignore({"summary_type", "summary_use_proj", "summary_activation", "summary_proj_to_labels",
                 "summary_first_dropout", "n_ctx", "n_special", "predict_special_tokens",
                 "reorder_and_upcast_attn"});
  const int64_t width = config.Size("n_embd", 768);
  const Gpt2Body body{.vocabulary = config.Size("vocab_size", 50257),
                      .positions = config.Size("n_positions", 1024),
                      .width = width,
                      .hidden = config.Size("n_inner", 4 * width),
                      .layers = config.Layers("n_layer", 12),
                      .heads = ReadHeads(config, "n_head", 12, width),
                      .activation = ReadActivation(config, "activation_function", "gelu_new"),
                      .norm = {.epsilon = config.Number("layer_norm_epsilon", 1e-5)},
                      .dropout = config.Rate("resid_pdrop", 0.1),
                      .embedding_dropout = config.Rate("embd_pdrop", 0.1),
                      .attention_dropout = config.Rate("attn_pdrop", 0.1),
                      .scales_by_size = config.Flag("scale_attn_weights", true),
                      .scales_by_layer = config.Flag("scale_attn_by_inverse_layer_idx", false)};
  return {.body_name = "transformer",
          .class_name = "GPT2",
          .width = width,
          .vocabulary_size = body.vocabulary,
          .most_tokens = body.positions,
          .generating_class = "GPT2LMHeadModel",
          .ties_head = config.Flag("tie_word_embeddings", true),
          .body = body};
}

}  // namespace scull
