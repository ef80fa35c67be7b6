// The vision transformer.
#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {
namespace {

struct VitBody {
  BodyOutputs operator()(const BodyInputs& in) const {
    Builder builder = in.pixel_values.builder();
    const int64_t width = patches.width;
    Var x;
    {
      const auto in_scope = builder.InScope("embeddings");
      x = Dropout(PatchTokens(in.pixel_values, patches), dropout);
    }
    for (int64_t layer = 0; layer < layers; ++layer) {
      const auto in_scope = builder.InScope(Text("encoder.layer.", layer));
      const Var attended = SelfAttention(LayerNorm("layernorm_before", x, norm), attention);
      x = Dropout(Linear("attention.output.dense", attended, {.units = width}), dropout) + x;
      const Var normal = LayerNorm("layernorm_after", x, norm);
      const Var wide = activation(Linear("intermediate.dense", normal, {.units = hidden}));
      x = Dropout(Linear("output.dense", wide, {.units = width}), dropout) + x;
    }
    x = LayerNorm("layernorm", x, norm);
    return {x, {PatchesAsImage(x, in.pixel_values, patches)}};
  }

  PatchOptions patches;
  SelfAttentionOptions attention;
  int64_t hidden, layers;
  Activation activation;
  LayerNormOptions norm;
  double dropout;
};

}  // namespace

Architecture Vit(ModelSettings& config) {
  config.Ignore({"encoder_stride"});  // Only for masked pretraining.
  const int64_t width = config.Size("hidden_size", 768);
  const VitBody body{
      .patches = {width, config.Sizes("patch_size", {16}), config.Sizes("image_size", {224})},
      .attention = {.names = {"attention.attention.query", "attention.attention.key",
                              "attention.attention.value"},
                    .heads = ReadHeads(config, "num_attention_heads", 12, width),
                    .bias = config.Flag("qkv_bias", true),
                    .dropout = config.Rate("attention_probs_dropout_prob", 0)},
      .hidden = config.Size("intermediate_size", 3072),
      .layers = config.Layers("num_hidden_layers", 12),
      .activation = ReadActivation(config, "hidden_act", "gelu"),
      .norm = {.epsilon = config.Number("layer_norm_eps", 1e-12)},
      .dropout = config.Rate("hidden_dropout_prob", 0)};
  const int64_t pooled = config.Size("pooler_output_size", width);
  const Activation pooler_activation = ReadActivation(config, "pooler_act", "tanh");
  return {.body_name = "vit",
          .class_name = "ViT",
          .width = width,
          .image_channels = config.Size("num_channels", 3),
          .image_processor = "ViT",
          .body = body,
          .pooler =
              [pooled, pooler_activation](const Var& x) {
                return pooler_activation(Linear("pooler.dense", FirstToken(x), {.units = pooled}));
              },
          .summary = [](const HeadInputs& in) { return FirstToken(in.last_hidden_state); },
          .unused_weights = {"embeddings.mask_token"}};
}

}  // namespace scull
